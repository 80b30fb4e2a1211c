// Pairs of a kernel with one planted fault, NAME_fault, and its twin without, NAME_fixed.
// With the argument `graph`, a round of them is one graph.

#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int kBlock = 256;
constexpr int kWords = 1 << 28;
constexpr int kItems = 1 << 25;
constexpr int kSide = 8192;
constexpr int kTile = 32;
constexpr int kKept = 160;
constexpr int kRounds = 12;

__device__ int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <int kPitch> __device__ void transpose(float *out, const float *in) {
    __shared__ float tile[kTile][kPitch];
    const int left = blockIdx.x * kTile;
    const int top = blockIdx.y * kTile;
    for (int row = threadIdx.y; row < kTile; row += blockDim.y)
        tile[row][threadIdx.x] = in[(top + row) * kSide + left + threadIdx.x];
    __syncthreads();
    for (int row = threadIdx.y; row < kTile; row += blockDim.y)
        out[(left + row) * kSide + top + threadIdx.x] = tile[threadIdx.x][row];
}

// Loads that each need the one before, and that a warp makes side by side.
__device__ float chase(const float *in) {
    unsigned at = item();
#pragma unroll 1
    for (int hop = 0; hop < 256; ++hop)
        at = (at + __float_as_uint(__ldcv(&in[at])) + (1u << 22) + 4096) % kWords;
    return __uint_as_float(at);
}

__device__ float weight(const float *in, int n) { return __ldcv(&in[n * 32 + threadIdx.x % 32]); }

// The paths differ, so that the compiler cannot make one of them.
template <int kPath> __device__ float iterate(float x, float slope) {
#pragma unroll 32
    for (int step = 0; step < 1024; ++step)
        x = kPath == 0   ? x * slope + x
            : kPath == 1 ? x * x + slope
            : kPath == 2 ? x * slope - 1.0f
                         : x * x - x;
    return x;
}

__device__ float branch(int path, float slope) {
    const float x = item();
    switch (path % 4) {
    case 0:
        return iterate<0>(x, slope);
    case 1:
        return iterate<1>(x, slope);
    case 2:
        return iterate<2>(x, slope);
    default:
        return iterate<3>(x, slope);
    }
}

__device__ void scale_all(float4 *out, const float4 *in) {
    for (int at = item(); at < kItems / 2; at += gridDim.x * blockDim.x) {
        const float4 x = in[at];
        out[at] = {2 * x.x, 2 * x.y, 2 * x.z, 2 * x.w};
    }
}

extern "C" {

// One field of a structure of eight, or an array of that field.
__global__ void coalescing_fault(float *out, const float *in) { out[item()] = 2 * in[8 * item()]; }
__global__ void coalescing_fixed(float *out, const float *in) { out[item()] = 2 * in[item()]; }

__global__ void banks_fault(float *out, const float *in) { transpose<kTile>(out, in); }
__global__ void banks_fixed(float *out, const float *in) { transpose<kTile + 1>(out, in); }

// The weights are held in registers long before they are needed, or fetched when they are.
__global__ void __launch_bounds__(kBlock, 1) registers_fault(float *out, const float *in) {
    float kept[kKept];
    for (int n = 0; n < kKept; ++n)
        kept[n] = weight(in, n);
    float x = chase(in);
    for (int n = 0; n < kKept; ++n)
        x = x * kept[n] + x;
    out[item()] = x;
}

__global__ void __launch_bounds__(kBlock, 8) registers_fixed(float *out, const float *in) {
    float x = chase(in);
#pragma unroll 8
    for (int n = 0; n < kKept; ++n)
        x = x * weight(in, n) + x;
    out[item()] = x;
}

// Each thread picks a path, or each warp.
__global__ void divergence_fault(float *out, float slope) { out[item()] = branch(item(), slope); }
__global__ void divergence_fixed(float *out, float slope) {
    out[item()] = branch(item() / 32, slope);
}

__global__ void grid_fault(float4 *out, const float4 *in) { scale_all(out, in); }
__global__ void grid_fixed(float4 *out, const float4 *in) { scale_all(out, in); }

// Each thread adds to the one total, or each block.
__global__ void atomics_fault(float *total, const float *in) { atomicAdd(total, in[item()]); }
__global__ void atomics_fixed(float *total, const float *in) {
    __shared__ float sums[32];
    float sum = in[item()];
    for (int half = 16; half > 0; half /= 2)
        sum += __shfl_xor_sync(~0u, sum, half);
    sums[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x < 32) {
        sum = sums[threadIdx.x];
        for (int half = 16; half > 0; half /= 2)
            sum += __shfl_xor_sync(~0u, sum, half);
        if (threadIdx.x == 0)
            atomicAdd(total, sum);
    }
}

} // extern "C"

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

int main(int argc, char **argv) {
    constexpr int kBlocks = kItems / kBlock;
    float *in;
    float *out;
    check(cudaMalloc(&in, kWords * sizeof(float)));
    check(cudaMalloc(&out, kWords * sizeof(float)));
    check(cudaMemset(in, 0, kWords * sizeof(float)));
    const auto *in4 = reinterpret_cast<float4 *>(in);
    auto *out4 = reinterpret_cast<float4 *>(out);
    const dim3 tiles(kSide / kTile, kSide / kTile);
    const dim3 tile(kTile, 8);

    const auto launch = [&](cudaStream_t stream) {
        coalescing_fault<<<kBlocks, kBlock, 0, stream>>>(out, in);
        coalescing_fixed<<<kBlocks, kBlock, 0, stream>>>(out, in);
        banks_fault<<<tiles, tile, 0, stream>>>(out, in);
        banks_fixed<<<tiles, tile, 0, stream>>>(out, in);
        registers_fault<<<kBlocks / 128, kBlock, 0, stream>>>(out, in);
        registers_fixed<<<kBlocks / 128, kBlock, 0, stream>>>(out, in);
        divergence_fault<<<kBlocks / 8, kBlock, 0, stream>>>(out, 0.5f);
        divergence_fixed<<<kBlocks / 8, kBlock, 0, stream>>>(out, 0.5f);
        grid_fault<<<32, kBlock, 0, stream>>>(out4, in4);
        grid_fixed<<<kBlocks / 8, kBlock, 0, stream>>>(out4, in4);
        atomics_fault<<<kItems / 8 / 1024, 1024, 0, stream>>>(out, in);
        atomics_fixed<<<kItems / 8 / 1024, 1024, 0, stream>>>(out, in);
    };

    cudaGraphExec_t executable = nullptr;
    if (argc > 1 && !std::strcmp(argv[1], "graph")) {
        cudaStream_t stream;
        cudaGraph_t graph;
        check(cudaStreamCreate(&stream));
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        launch(stream);
        check(cudaStreamEndCapture(stream, &graph));
        check(cudaGraphInstantiate(&executable, graph));
    }
    for (int round = 0; round < kRounds; ++round)
        executable ? check(cudaGraphLaunch(executable, nullptr)) : launch(nullptr);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
