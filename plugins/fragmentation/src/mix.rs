//! Two measures of the free devices that a mix of requests will not get to use.

struct Shape {
    share: f64,
    devices: f64,
    cpu: f64,
    memory: f64,
}

pub struct Mix {
    shapes: Vec<Shape>,
    /// What goes with one device, on average.
    cpu_per_device: f64,
    memory_per_device: f64,
}

/// What a node has free.
pub struct Room<'a> {
    pub devices: &'a [f64],
    pub cpu: f64,
    pub memory: f64,
    /// `1` for each shape that may run there.
    pub suits: &'a [u8],
}

impl Room<'_> {
    pub fn free(&self) -> f64 {
        self.devices.iter().sum()
    }

    /// Equal only for rooms that are alike. Rows that share a text get it at one address.
    pub fn key(&self) -> Vec<u64> {
        let rest = [self.cpu.to_bits(), self.memory.to_bits(), self.suits.as_ptr().addr() as u64];
        rest.into_iter().chain(self.devices.iter().map(|it| it.to_bits())).collect()
    }
}

impl Mix {
    pub fn new(shares: &[f64], [devices, cpu, memory]: [&[f64]; 3]) -> Self {
        let all: f64 = shares.iter().sum();
        let shapes = shares.iter().zip(devices).zip(cpu.iter().zip(memory));
        let shapes: Vec<Shape> = shapes
            .map(|((share, &devices), (&cpu, &memory))| Shape {
                share: share / all,
                devices,
                cpu,
                memory,
            })
            .collect();
        let total = |of: fn(&Shape) -> f64| -> f64 {
            shapes.iter().filter(|it| it.devices > 0.0).map(|it| it.share * of(it)).sum()
        };
        Self {
            cpu_per_device: total(|it| it.cpu) / total(|it| it.devices),
            memory_per_device: total(|it| it.memory) / total(|it| it.devices),
            shapes,
        }
    }

    /// What the next request could not use, on average. This is the measure of Weng et al.'s FGD.
    pub fn unusable(&self, room: &Room) -> f64 {
        let (free, whole) =
            (room.free(), room.devices.iter().filter(|&&it| it >= 1.0).count() as f64);
        let shared: Vec<f64> =
            room.devices.iter().copied().filter(|&it| it > 0.0 && it < 1.0).collect();
        let usable = |(shape, &suits): (&Shape, &u8)| {
            let fits = suits == b'1' && shape.cpu <= room.cpu && shape.memory <= room.memory;
            shape.share
                * match shape.devices {
                    wanted if !fits || wanted == 0.0 => 0.0,
                    wanted if wanted < 1.0 => {
                        whole + shared.iter().filter(|&&it| it >= wanted).sum::<f64>()
                    }
                    wanted if wanted <= whole => whole,
                    _ => 0.0,
                }
        };
        if free > 0.0 {
            free - self.shapes.iter().zip(room.suits).map(usable).sum::<f64>()
        } else {
            0.0
        }
    }

    /// What is left once average requests have used up the node's CPU or memory. The measure above
    /// looks one request ahead, and so sees this only when it is too late.
    pub fn starved(&self, room: &Room) -> f64 {
        // Where the mix takes none of a resource this divides by 0 or NaN, which `min` and `max` pass over.
        let fed = (room.cpu / self.cpu_per_device).min(room.memory / self.memory_per_device);
        (room.free() - fed).max(0.0)
    }
}
