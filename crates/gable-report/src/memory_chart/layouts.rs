//! Where each row of a memory chart panel is drawn. A new kind of GPU is one more layout.

use std::ops::Range;

/// A short label, and the title of the catalogue row that gives its value.
pub(super) type Label = (&'static str, &'static str);

pub(super) struct Layout {
    /// Outwards from the compute units; a block comes after those that send it requests.
    pub blocks: &'static [BlockLayout],
}

pub(super) struct BlockLayout {
    pub title: &'static str,
    pub level: usize,
    pub lanes: Range<usize>,
    pub labels: &'static [Label],
    /// The lane and labels of each flow into the block, which starts at the block above that lane.
    pub inflows: &'static [(usize, &'static [Label])],
}

impl Layout {
    /// How many figures it can show.
    pub fn places(&self) -> usize {
        let flowing = |block: &BlockLayout| {
            block.inflows.iter().map(|(_, labels)| labels.len()).sum::<usize>()
        };
        self.blocks.iter().map(|block| block.labels.len() + flowing(block)).sum()
    }
}

pub(super) const LAYOUTS: &[Layout] = &[CDNA, RDNA, NVIDIA];

const CDNA: Layout = Layout {
    blocks: &[
        BlockLayout {
            title: "Compute units",
            level: 0,
            lanes: 0..4,
            labels: &[
                ("CUs", "Num CUs"),
                ("Active CUs", "Active CUs (deprecated)"),
                ("Waves on each", "Wavefront Occupancy"),
                ("Wave life", "Wave Life"),
                ("Workgroups", "Workgroups"),
                ("Waves", "Wavefronts"),
                ("VGPRs", "VGPR"),
                ("SGPRs", "SGPR"),
                ("LDS size", "LDS Allocation"),
                ("Scratch size", "Scratch Allocation"),
                ("Vector ALU", "VALU"),
                ("Matrix", "Matrix Ops"),
                ("Scalar ALU", "SALU"),
                ("Branch", "BR"),
                ("Wave sync", "GWS"),
                ("Vector memory", "VMEM"),
                ("Scalar memory", "SMEM"),
                ("LDS", "LDS"),
            ],
            inflows: &[],
        },
        BlockLayout {
            title: "LDS",
            level: 1,
            lanes: 0..1,
            labels: &[("Busy", "LDS Util"), ("Latency", "LDS Latency")],
            inflows: &[(0, &[("Requests", "LDS Req")])],
        },
        BlockLayout {
            title: "Vector L1",
            level: 1,
            lanes: 1..2,
            labels: &[
                ("Hit", "VL1 Hit"),
                ("Latency", "VL1 Lat"),
                ("Merging", "VL1 Coalesce"),
                ("Stalled on L2", "VL1 Stall"),
            ],
            inflows: &[(1, &[("Read", "VL1 Rd"), ("Write", "VL1 Wr"), ("Atomic", "VL1 Atomic")])],
        },
        BlockLayout {
            title: "Scalar L1",
            level: 1,
            lanes: 2..3,
            labels: &[("Hit", "sL1D Hit"), ("Latency", "sL1D Lat")],
            inflows: &[(2, &[("Read", "sL1D Rd")])],
        },
        BlockLayout {
            title: "Instruction L1",
            level: 1,
            lanes: 3..4,
            labels: &[("Hit", "IL1 Hit"), ("Latency", "IL1 Lat")],
            inflows: &[(3, &[("Fetch", "IL1 Fetch")])],
        },
        BlockLayout {
            title: "L2",
            level: 2,
            lanes: 1..4,
            labels: &[
                ("Hit", "L2 Hit"),
                ("Atomic", "L2 Atomic"),
                ("Read", "L2 Rd"),
                ("Read latency", "L2 Rd Lat"),
                ("Write", "L2 Wr"),
                ("Write latency", "L2 Wr Lat"),
            ],
            inflows: &[
                (1, &[("Read", "VL1_L2 Rd"), ("Write", "VL1_L2 Wr"), ("Atomic", "VL1_L2 Atomic")]),
                (
                    2,
                    &[
                        ("Read", "sL1D_L2 Rd"),
                        ("Write", "sL1D_L2 Wr"),
                        ("Atomic", "sL1D_L2 Atomic"),
                    ],
                ),
                (3, &[("Fetch", "IL1_L2 Rd")]),
            ],
        },
        BlockLayout {
            title: "Fabric",
            level: 3,
            lanes: 1..4,
            labels: &[
                ("Read latency", "Fabric Rd Lat"),
                ("Write latency", "Fabric Wr Lat"),
                ("Atomic latency", "Fabric Atomic Lat"),
            ],
            inflows: &[(
                2,
                &[
                    ("Read", "Fabric_L2 Rd"),
                    ("Write", "Fabric_L2 Wr"),
                    ("Atomic", "Fabric_L2 Atomic"),
                ],
            )],
        },
        BlockLayout {
            title: "HBM",
            level: 4,
            lanes: 1..4,
            labels: &[],
            inflows: &[(2, &[("Read", "HBM Rd"), ("Write", "HBM Wr")])],
        },
    ],
};

const RDNA: Layout = Layout {
    blocks: &[
        BlockLayout {
            title: "Workgroup processors",
            level: 0,
            lanes: 0..4,
            labels: &[],
            inflows: &[],
        },
        BlockLayout {
            title: "LDS",
            level: 1,
            lanes: 0..1,
            labels: &[
                ("Conflicts", "LDS Bank Conflict Rate"),
                ("Issuing", "LDS Instruction Cycles"),
                ("Waiting", "LDS Wait Cycles"),
            ],
            inflows: &[(
                0,
                &[
                    ("Requests", "LDS Instructions"),
                    ("Atomic", "LDS Atomic Instructions"),
                    ("Rate", "LDS Estimated Bandwidth"),
                ],
            )],
        },
        BlockLayout {
            title: "GL0",
            level: 1,
            lanes: 1..2,
            labels: &[
                ("Hit", "GL0 Cache Hit Rate (TCP Cache)"),
                ("Requests", "TCP Total Requests"),
                ("Misses", "TCP Miss Requests"),
            ],
            inflows: &[(
                1,
                &[
                    ("Read", "TCP Read Requests"),
                    ("Write", "TCP Write Requests"),
                    ("Rate", "GL0 Cache BW (TCP Cache)"),
                ],
            )],
        },
        BlockLayout {
            title: "Scalar L0",
            level: 1,
            lanes: 2..3,
            labels: &[
                ("Hit", "Dcache Hit Rate"),
                ("Busy", "Dcache Utilization"),
                ("Stalled", "Dcache Request Stall Rate"),
            ],
            inflows: &[(2, &[("Read", "Dcache Requests")])],
        },
        BlockLayout {
            title: "Instruction L0",
            level: 1,
            lanes: 3..4,
            labels: &[
                ("Hit", "ICache Hit Rate"),
                ("Miss", "ICache Miss Rate"),
                ("Busy", "ICache Utilization"),
                ("Stalled", "ICache Request Stall Rate"),
            ],
            inflows: &[(3, &[("Fetch", "ICache Requests")])],
        },
        BlockLayout {
            title: "GL1",
            level: 2,
            lanes: 1..4,
            labels: &[
                ("Hit", "GL1 Cache Hit Rate"),
                ("Requests", "GL1 Cache Total Requests"),
                ("Misses", "GL1 Cache Miss Requests"),
                ("Busy", "GL1 Cache Utilization"),
                ("Starved", "GL1 Cache Starve Rate"),
                ("Stalled on GL2", "GL1 Cache Stall GL2 Backpressure"),
                ("Read", "GL1 Cache Read Requests"),
                ("Write", "GL1 Cache Write Requests"),
            ],
            inflows: &[
                (
                    1,
                    &[
                        ("Read", "TCP-GL1 Read Requests"),
                        ("Read rate", "TCP-GL1 Read Bandwidth"),
                        ("Write", "TCP-GL1 Write Requests"),
                        ("Write rate", "TCP-GL1 Write Bandwidth"),
                    ],
                ),
                (2, &[("Read rate", "Dcache-GL1 Read Bandwidth")]),
                (3, &[("Fetch rate", "ICache-GL1 Read Bandwidth")]),
            ],
        },
        BlockLayout {
            title: "GL2",
            level: 3,
            lanes: 1..4,
            labels: &[
                ("Hit", "GL2 Cache Hit Rate"),
                ("Busy", "GL2 Cache Utilization"),
                ("Requests", "GL2 Cache Total Requests"),
                ("Atomic", "GL2 Cache Atomic Requests"),
                ("Read", "GL2 Cache Read Requests"),
                ("Read rate", "GL2 Cache Read BW"),
                ("Read latency", "GL1-GL2 Read Latency"),
                ("Write", "GL2 Cache Write Requests"),
                ("Write rate", "GL2 Cache Write BW"),
                ("Write latency", "GL1-GL2 Write Latency"),
            ],
            inflows: &[(
                2,
                &[
                    ("Read", "GL1-GL2 Read Requests"),
                    ("Read rate", "GL1-GL2 Read Bandwidth"),
                    ("Write", "GL1-GL2 Write Requests"),
                    ("Write rate", "GL1-GL2 Write Bandwidth"),
                ],
            )],
        },
        BlockLayout {
            title: "Memory arbiter (GCEA)",
            level: 4,
            lanes: 1..4,
            labels: &[
                ("Busy", "SARB Utilization"),
                ("Stalled", "SARB Stall Rate"),
                ("Read replies", "Read Returns"),
                ("Write replies", "Write Returns"),
            ],
            inflows: &[(2, &[])],
        },
        BlockLayout {
            title: "System memory",
            level: 5,
            lanes: 1..4,
            labels: &[],
            inflows: &[(
                2,
                &[
                    ("Read", "DRAM Read Requests"),
                    ("Read rate", "DRAM Read Bandwidth"),
                    ("Write", "DRAM Write Requests"),
                    ("Write rate", "DRAM Write Bandwidth"),
                ],
            )],
        },
    ],
};

const NVIDIA: Layout = Layout {
    blocks: &[
        BlockLayout {
            title: "SMs",
            level: 0,
            lanes: 0..4,
            labels: &[
                ("SMs", "SMs"),
                ("Occupancy", "Occupancy"),
                ("Blocks", "Blocks"),
                ("Warps", "Warps"),
                ("Registers", "Registers"),
                ("Shared size", "Shared Allocation"),
                ("Local size", "Local Allocation"),
                ("Memory wait", "Memory Wait"),
            ],
            inflows: &[],
        },
        BlockLayout {
            title: "Shared memory",
            level: 1,
            lanes: 0..1,
            labels: &[("Busy", "Shared Busy"), ("Conflicts", "Shared Conflicts")],
            inflows: &[(0, &[("Requests", "Shared Requests"), ("Rate", "Shared Rate")])],
        },
        BlockLayout {
            title: "L1",
            level: 1,
            lanes: 1..2,
            labels: &[("Hit", "L1 Hit"), ("Busy", "L1 Busy"), ("Coalescing", "L1 Coalescing")],
            inflows: &[(
                1,
                &[
                    ("Load", "Global Loads"),
                    ("Store", "Global Stores"),
                    ("Atomic", "Global Atomics"),
                    ("Copy", "Copies"),
                    ("Local", "Local Requests"),
                    ("Rate", "L1 Rate"),
                ],
            )],
        },
        BlockLayout {
            title: "Constant cache",
            level: 1,
            lanes: 2..3,
            labels: &[("Hit", "Constant Hit")],
            inflows: &[(2, &[("Load", "Constant Requests")])],
        },
        BlockLayout {
            title: "Instruction cache",
            level: 1,
            lanes: 3..4,
            labels: &[("Hit", "Instruction Hit")],
            inflows: &[(3, &[("Fetch", "Instruction Requests")])],
        },
        BlockLayout {
            title: "L2",
            level: 2,
            lanes: 1..4,
            labels: &[("Hit", "L2 Hit"), ("Busy", "L2 Busy")],
            inflows: &[
                (
                    1,
                    &[
                        ("Read", "L2 Read Rate"),
                        ("Write", "L2 Write Rate"),
                        ("Atomic", "L2 Atomic Rate"),
                    ],
                ),
                (2, &[]),
                (3, &[]),
            ],
        },
        BlockLayout {
            title: "DRAM",
            level: 3,
            lanes: 1..2,
            labels: &[],
            inflows: &[(1, &[("Read", "DRAM Read Rate"), ("Write", "DRAM Write Rate")])],
        },
        BlockLayout {
            title: "Host memory",
            level: 3,
            lanes: 2..3,
            labels: &[],
            inflows: &[(2, &[("Rate", "Host Rate")])],
        },
        BlockLayout {
            title: "Other GPUs",
            level: 3,
            lanes: 3..4,
            labels: &[],
            inflows: &[(3, &[("Rate", "Peer Rate")])],
        },
    ],
};
