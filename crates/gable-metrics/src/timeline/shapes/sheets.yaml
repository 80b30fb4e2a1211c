# Data-sheet peaks: GB/s of DRAM, and dense TFLOP/s of products by type. The first whose name matches is taken.
# An MI250 is two GPUs, and its peaks here are of one.

- {name: "H100 (80GB HBM3|SXM)", dram: 3352, bits8: 1979, bits16: 989.4, tf32: 494.7, fp32: 66.9, fp64: 66.9}
- {name: "H100 PCIe", dram: 2039, bits8: 1513, bits16: 756, tf32: 378, fp32: 51.2, fp64: 51.2}
- {name: "\\bH200$", dram: 4800, bits8: 1979, bits16: 989.4, tf32: 494.7, fp32: 66.9, fp64: 66.9}
- {name: "A100-SXM4-80GB", dram: 2039, bits8: 624, bits16: 312, tf32: 156, fp32: 19.5, fp64: 19.5}
- {name: "A100 80GB PCIe", dram: 1935, bits8: 624, bits16: 312, tf32: 156, fp32: 19.5, fp64: 19.5}
- {name: "A100-(SXM4-40GB|PCIE-40GB|PG509-200)", dram: 1555, bits8: 624, bits16: 312, tf32: 156, fp32: 19.5, fp64: 19.5}
- {name: "MI210", dram: 1638, bits8: 181, bits16: 181, fp32: 45.3, fp64: 45.3}
- {name: "MI250X", dram: 1638, bits8: 191.5, bits16: 191.5, fp32: 47.9, fp64: 47.9}
- {name: "MI300X", dram: 5300, bits8: 2614.9, bits16: 1307.4, tf32: 653.7, fp32: 163.4, fp64: 163.4}
- {name: "MI325X", dram: 6000, bits8: 2614.9, bits16: 1307.4, tf32: 653.7, fp32: 163.4, fp64: 163.4}
- {name: "MI355X", dram: 8000, bits8: 5033.2, bits16: 2516.6, fp32: 157.3, fp64: 78.6}
