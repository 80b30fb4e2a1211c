// Kernels that each have one fault, or none, so that their metrics and verdicts follow from the
// source. The answers are in crates/gable/tests/cli/nvidia_catalogue.rs.

#include <cstdio>
#include <cstdlib>

constexpr int kBlock = 256;
constexpr int kWords = 1 << 28;
constexpr int kItems = 1 << 24;
constexpr int kSide = 2048;
constexpr int kTile = 32;

__device__ int item() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Loads that each need the one before, and that a warp makes side by side.
__device__ float chase(const float *in, int hops) {
    unsigned at = item();
    for (int hop = 0; hop < hops; ++hop)
        at = (at + __float_as_uint(in[at]) + (1u << 22) + 4096) % kWords;
    return __uint_as_float(at);
}

extern "C" {

__global__ void plain_copy(float4 *out, const float4 *in) { out[item()] = in[item()]; }

// One word of each sector.
__global__ void strided_copy(float *out, const float *in) { out[8 * item()] = in[8 * item()]; }

// 4 MiB, read 64 times past L1.
__global__ void reread_l2(float4 *out, const float4 *in) {
    float4 sum = {};
    for (int pass = 0; pass < 64; ++pass) {
        const float4 x = __ldcg(&in[(item() + pass * 4352) % (1 << 18)]);
        sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
    }
    out[item()] = sum;
}

#define SHARED_READS(name, stride)                                                                 \
    __global__ void name(float *out) {                                                             \
        __shared__ volatile float tile[32 * 32];                                                   \
        tile[threadIdx.x] = threadIdx.x;                                                           \
        __syncthreads();                                                                           \
        float sum = 0;                                                                             \
        for (int step = 0; step < 1024; ++step)                                                    \
            sum += tile[threadIdx.x % 32 * stride];                                                \
        out[item()] = sum;                                                                         \
    }
SHARED_READS(banks_apart, 1)
SHARED_READS(eight_in_a_bank, 8)

// A quarter of each warp works.
__global__ void divergent(float *out, float slope) {
    float x = item();
    if (threadIdx.x % 4 == 0)
#pragma unroll 64
        for (int step = 0; step < 4096; ++step)
            x = x * slope + x;
    out[item()] = x;
}

// The constant has no f.
__global__ void stray_double(float *out, float slope) {
    float x = item();
#pragma unroll 16
    for (int step = 0; step < 256; ++step)
        x = (x * slope + x) * 0.1;
    out[item()] = x;
}

__global__ void integer_products(unsigned *out, unsigned offset) {
    unsigned x = item();
#pragma unroll 64
    for (int step = 0; step < 4096; ++step)
        x = x * x + offset;
    out[item()] = x;
}

// An array that is indexed at run time cannot stay in registers.
__global__ void local_array(float *out, int step) {
    float bins[64] = {};
    for (int n = 0; n < 256; ++n)
        bins[n * step % 64] += n;
    out[item()] = bins[step];
}

__global__ void much_shared_memory(float *out, const float *in) { out[item()] = chase(in, 64); }
__global__ void small_blocks(float *out, const float *in) { out[item()] = chase(in, 64); }

__global__ void __launch_bounds__(kBlock, 1) many_registers(float *out, const float *in) {
    float kept[160];
    for (int n = 0; n < 160; ++n)
        kept[n] = __ldcv(&in[n * 32 + threadIdx.x % 32]);
    float x = chase(in, 256);
    for (int n = 0; n < 160; ++n)
        x = x * kept[n] + x;
    out[item()] = x;
}

// Seven of a block's eight warps only wait.
__global__ void one_warp_works(float *out, const float *in) {
    __shared__ float found[32];
    if (threadIdx.x < 32)
        found[threadIdx.x] = chase(in, 64);
    __syncthreads();
    out[item()] = found[threadIdx.x % 32];
}

__global__ void tiny(float *out) { out[item()] = 0; }

// The textbook's first two matrix products, which narrow loads hold back.
__global__ void naive_product(float *c, const float *a, const float *b) {
    const int row = blockIdx.y * kTile + threadIdx.y, column = blockIdx.x * kTile + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < kSide; ++k)
        sum += a[row * kSide + k] * b[k * kSide + column];
    c[row * kSide + column] = sum;
}

__global__ void tiled_product(float *c, const float *a, const float *b) {
    __shared__ float left[kTile][kTile], right[kTile][kTile];
    const int row = blockIdx.y * kTile + threadIdx.y, column = blockIdx.x * kTile + threadIdx.x;
    float sum = 0;
    for (int first = 0; first < kSide; first += kTile) {
        left[threadIdx.y][threadIdx.x] = a[row * kSide + first + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(first + threadIdx.y) * kSide + column];
        __syncthreads();
        for (int k = 0; k < kTile; ++k)
            sum += left[threadIdx.y][k] * right[k][threadIdx.x];
        __syncthreads();
    }
    c[row * kSide + column] = sum;
}

__global__ void spread_atomics(float *out) { atomicAdd(&out[item()], 1.0f); }
__global__ void read_host(float4 *out, const float4 *in) { out[item()] = in[item()]; }

} // extern "C"

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

int main() {
    constexpr int kSharedBytes = 40 << 10, kHostBytes = 16 << 20;
    constexpr int kBlocks = kItems / kBlock;
    float *in, *out;
    float4 *host;
    check(cudaMalloc(&in, kWords * sizeof(float)));
    check(cudaMalloc(&out, kWords * sizeof(float)));
    check(cudaMallocHost(&host, kHostBytes));
    check(cudaMemset(in, 0, kWords * sizeof(float)));
    float4 *in4 = reinterpret_cast<float4 *>(in), *out4 = reinterpret_cast<float4 *>(out);
    const dim3 tiles(kSide / kTile, kSide / kTile), tile(kTile, kTile);

    plain_copy<<<4 * kBlocks, kBlock>>>(out4, in4);
    strided_copy<<<kBlocks, kBlock>>>(out, in);
    reread_l2<<<kBlocks / 16, kBlock>>>(out4, in4);
    banks_apart<<<kBlocks / 8, kBlock>>>(out);
    eight_in_a_bank<<<kBlocks / 8, kBlock>>>(out);
    divergent<<<kBlocks / 8, kBlock>>>(out, 0.5f);
    stray_double<<<kBlocks / 8, kBlock>>>(out, 0.5f);
    integer_products<<<kBlocks / 8, kBlock>>>(reinterpret_cast<unsigned *>(out), 3);
    local_array<<<kBlocks / 8, kBlock>>>(out, 3);
    much_shared_memory<<<kBlocks / 16, 64, kSharedBytes>>>(out, in);
    small_blocks<<<kBlocks / 2, 32>>>(out, in);
    many_registers<<<kBlocks / 64, kBlock>>>(out, in);
    one_warp_works<<<kBlocks / 8, kBlock>>>(out, in);
    tiny<<<1, kBlock>>>(out);
    naive_product<<<tiles, tile>>>(out, in, in + kSide * kSide);
    tiled_product<<<tiles, tile>>>(out, in, in + kSide * kSide);
    spread_atomics<<<4 * kBlocks, kBlock>>>(out);
    read_host<<<kHostBytes / sizeof(float4) / kBlock, kBlock>>>(out4, host);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
}
