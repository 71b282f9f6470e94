"""Measures Billet beside kube-scheduler, Nomad and OPA, and prints the ratios as a table."""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import everyday, features, growth, kube, nomad, opa, pods, server, sharing
from .harness import Json, output, say
from .standard import Standard

Row = tuple[str, str, str, float, str]
PARTS = ("kube", "opa", "nomad", "server", "large", "python")


def us(micros: float) -> str:
    return f"{micros / 1e3:.1f} ms" if micros >= 2000 else f"{micros:.0f} µs"


def faster(measure: str, ours: float, name: str, theirs: float, target: str) -> Row:
    return measure, us(ours), f"{name} {us(theirs)}", theirs / ours, target


def within(measure: str, ours: float, name: str, base: float, target: str) -> Row:
    return measure, us(ours), f"{name} {us(base)}", ours / base, target


def more(measure: str, ours: float, name: str, theirs: float, target: str) -> Row:
    return measure, f"{ours:,.0f}/s", f"{name} {theirs:,.0f}/s", ours / theirs, target


def against_nomad(standard: Standard, theirs: Json) -> Iterator[Row]:
    (standard.folder / "preferring.yaml").write_text(
        "scorers: [{plugin: binpack}, {plugin: policy}, {plugin: spread}]"
    )
    for kind, measure, flags in [
        ("plain", "Stream, constraints only", ""),
        ("preferring", "Stream, with affinity and spread", "--preferring --policy preferring.yaml"),
    ]:
        ours, name = standard.bench(f"stream {flags}"), f"Nomad, {theirs[kind]['nodes']:.0f} nodes:"
        yield faster(measure, ours["decision_mean_us"], name, theirs[kind]["mean_us"], "≥ 50×")
        yield faster(
            "The same, by medians", ours["decision_us"], name, theirs[kind]["median_us"], ""
        )
        yield faster(
            "The same, with Billet's booking too",
            ours["with_booking_mean_us"],
            name,
            theirs[kind]["mean_us"],
            "≥ 100×",
        )


def large_fleet(standard: Standard) -> Row:
    """The sizes take turns, since either can be a third slower from one minute to the next."""
    say("Billet: cold decisions at two sizes")

    def median_us(decisions: int, times: int) -> float:
        sides = standard.bench(f"cold --decisions {decisions}", times)["sides"]
        return float(sides["sandbox"]["decision_us"])

    turns = [(median_us(200, 20), median_us(2000, 1)) for _ in range(5)]
    say("the turns gave " + ", ".join(f"{large / small:.0f}×" for large, small in turns))
    large, small = map(statistics.median, zip(*turns, strict=True))
    measure = f"Cold decision on {20 * len(standard.fleet['nodes']):,} nodes"
    return within(measure, large, "standard fleet:", small, "≤ 12×")


def python_scorer(standard: Standard) -> Row:
    """The scaffold's scorer, made to read an input that every placement changes."""
    say("Billet: a Python scorer")
    output("billet plugin new roomy --lang python", standard.folder)
    source = standard.folder / "roomy/scorer.py"
    source.write_text(source.read_text().replace("node.metric.temp", "node.allocations"))
    output("billet plugin build roomy", standard.folder)
    (standard.folder / "python.yaml").write_text("scorers: [{plugin: roomy/roomy.wasm}]")
    rows, nodes = (
        standard.bench("stream --policy python.yaml")["rows_per_decision"]["roomy"],
        len(standard.fleet["nodes"]),
    )
    return (
        "A Python scorer in the stream",
        f"{rows:.2f} rows a decision",
        "1 node changes",
        rows,
        f"not {nodes:,}",
    )


def rows(standard: Standard, parts: list[str], seconds: int) -> Iterator[Row]:
    committed = standard.workloads["plain"][0] | {"count": 10}
    kubes = kube.measure(standard) if "kube" in parts else None
    say("Billet: cold decisions")
    ours, native = map(standard.bench("cold")["sides"].get, ("sandbox", "native"))
    if kubes:
        name = "kube-scheduler, all nodes:"
        yield faster("Cold decision", ours["decision_mean_us"], name, kubes["all_us"], "≥ 200×")
        yield faster(
            "The same, with Billet's booking too",
            ours["with_booking_mean_us"],
            name,
            kubes["all_us"],
            "",
        )
    if "opa" in parts:
        cool = standard.bench("cold --policy cool")["sides"]["sandbox"]["decision_mean_us"]
        yield faster(
            "Cold decision by `cool`", cool, "OPA:", opa.mean_decision_us(standard), "≥ 100×"
        )
    calls = [side["score_calls_us"] + side["explain_calls_us"] for side in (ours, native)]
    yield within("Plugin calls, copying included", calls[0], "native:", calls[1], "≤ 2.5×")

    nomads = nomad.measure(standard, committed, seconds) if "nomad" in parts else None
    if nomads:
        yield from against_nomad(standard, nomads)
    if "server" in parts:
        served = server.measure(standard, committed, seconds)
        full, half, swapping = (served[it] for it in ("full", "half", "swapping"))
        theirs = 1e6 / kubes["sampled_us"] if kubes else float("nan")
        yield more("REST queries", full["per_s"], "kube-scheduler, sampling:", theirs, "≥ 10×")
        yield within(
            f"Their p99 at {half['per_s']:,.0f}/s",
            half["p99_us"],
            "median:",
            half["median_us"],
            "≤ 5×",
        )
        yield within(
            "Their p99 with a swap each second",
            swapping["p99_us"],
            "without:",
            half["p99_us"],
            "≤ 2×",
        )
        theirs = nomads["placements_per_s"] if nomads else float("nan")
        yield more("Durable placements", served["placements_per_s"], "Nomad:", theirs, "≥ 30×")
    if "large" in parts:
        nodes = 20 * len(standard.fleet["nodes"])
        yield large_fleet(standard)
        restart = server.measure_restart(standard, nodes)
        memory = f"{restart['resident_mib']:.0f} MiB; peak {restart['peak_mib']:.0f}"
        yield "Its server's memory", memory, "1 GiB", restart["peak_mib"] / 1024, "≤ 1×"
        yield "Its restart", f"{restart['ready_s']:.1f} s", "10 s", restart["ready_s"] / 10, "≤ 1×"
    if "python" in parts:
        yield python_scorer(standard)


def main() -> None:
    parser = argparse.ArgumentParser(prog="host/bench/rivals/run", description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=20, help="of each run under load")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument(
        "--growth", action="store_true", help="time every command and route at two sizes instead"
    )
    parser.add_argument(
        "--features", action="store_true", help="time queues, groups and plans at two sizes instead"
    )
    parser.add_argument(
        "--servers", action="store_true", help="compare one server with three instead"
    )
    parser.add_argument(
        "--pods",
        nargs="*",
        choices=pods.SHAPES,
        help="bind pods end to end instead, in these shapes or in all",
    )
    parser.add_argument(
        "--everyday",
        nargs="*",
        choices=everyday.WORK,
        help="time the ordinary work around a decision instead: these kinds, or all",
    )
    parser.add_argument("--baseline", type=Path, help="another billet, to do that work too")
    parser.add_argument("--runs", type=int, default=3, help="of that work")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.pods is not None:
            pods.report(Path(folder), arguments.nodes, arguments.pods or pods.SHAPES)
            return
        if arguments.everyday is not None:
            everyday.report(Path(folder), arguments.everyday, arguments.baseline, arguments.runs)
            return
        if arguments.features:
            features.report(Path(folder), arguments.nodes)
            return
        standard = Standard.of(arguments.nodes, Path(folder))
        if arguments.growth:
            growth.report(standard)
            return
        if arguments.servers:
            sharing.report(standard, arguments.seconds)
            return
        print("| Measure | Billet | Against | Ratio | Target |\n|---|---|---|---|---|")
        for measure, ours, theirs, ratio, target in rows(
            standard, arguments.only, arguments.seconds
        ):
            times = f"{ratio:.{0 if ratio > 20 else 1}f}×"
            print(f"| {measure} | {ours} | {theirs} | {times} | {target} |", flush=True)


main()
