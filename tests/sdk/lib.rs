use billet_sdk::{Node, Number, NumberList, Scorer, Setup, Text, TextList, VETO};

#[derive(Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Config {
    act: String,
}

pub struct Shapes {
    act: String,
    texts: [Text; 3],
    temp: Number,
    priority: Number,
    lists: [TextList; 2],
    gpus: NumberList,
}

impl Scorer for Shapes {
    const NAME: &str = "shapes";
    const DESCRIPTION: &str = "";
    type Config = Config;

    fn new(Config { act }: Config, setup: &mut Setup) -> Result<Self, String> {
        setup.range(0.0, 200.0).may_veto();
        let name = setup.for_reasons(|setup| setup.text("node.name"));
        if act == "misread" {
            setup.number("node.label.rack");
        }
        Ok(Self {
            texts: [name, setup.text("node.label.zone"), setup.text("workload.job")],
            temp: setup.number(if act == "misspell" {
                "node.metrics.temp"
            } else {
                "node.metric.temp"
            }),
            priority: setup.number("workload.priority"),
            lists: ["node.set.images", "workload.wants.images"].map(|it| setup.text_list(it)),
            gpus: setup.number_list("node.device_free.gpu"),
            act,
        })
    }

    fn score(&self, node: &Node) -> f64 {
        assert_eq!(node.text(self.texts[0]), None);
        match self.act.as_str() {
            "log" => billet_sdk::log("hello from score"),
            "fail" => panic!("no such luck"),
            "spin" => loop {
                std::hint::spin_loop();
            },
            _ => {}
        }
        let gpus: f64 = node.number_list(self.gpus).iter().sum();
        if node[self.temp] > 90.0 { VETO } else { node[self.temp] + node[self.priority] + gpus }
    }

    fn explain(&self, node: &Node) -> String {
        let texts = self.texts.map(|it| node.text(it).unwrap_or("-"));
        let lists = self.lists.map(|it| node.text_list(it).join(","));
        let gpus: Vec<String> = node.number_list(self.gpus).iter().map(f64::to_string).collect();
        [texts.join("|"), lists.join("|"), gpus.join(",")].join("|")
    }
}

billet_sdk::export!(Shapes);
