// Three kernels that take about as long as each other, for three different reasons.
//
//   nvcc -O2 -arch=native examples/three_limits.cu -o three_limits
//   gable profile -- ./three_limits [launches]

#include <cstdio>
#include <cstdlib>

constexpr int kBlock = 256;
constexpr int kElements = 1 << 27;
constexpr int kPoints = 1 << 21;
constexpr int kChains = 8;
constexpr int kSteps = 1024;
constexpr int kWalkers = 1 << 11;
constexpr int kHops = 1024;

// Memory-bound: 12 bytes move for every 2 FLOPs.
__global__ void stream_triad(float4 *sum, const float4 *a, const float4 *b, float scale) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float4 x = a[i], y = b[i];
    sum[i] = {x.x + scale * y.x, x.y + scale * y.y, x.z + scale * y.z, x.w + scale * y.w};
}

// Compute-bound: each thread keeps several independent multiply-adds in flight.
__global__ void iterate_map(float *result, float slope, float offset) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    float x[kChains];
    for (int chain = 0; chain < kChains; ++chain)
        x[chain] = i + chain;
#pragma unroll 16
    for (int step = 0; step < kSteps; ++step)
        for (int chain = 0; chain < kChains; ++chain)
            x[chain] = x[chain] * slope + offset;
    float sum = x[0];
    for (int chain = 1; chain < kChains; ++chain)
        sum += x[chain];
    result[i] = sum;
}

// Latency-bound: a few threads, each of whose loads needs the one before it.
__global__ void chase_pointers(unsigned *ends, const unsigned *links, unsigned first) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned at = (first + i) * 1021u % kElements;
    for (int hop = 0; hop < kHops; ++hop)
        at = (links[at] + at * 1664525u + 1013904223u) % kElements;
    ends[i] = at;
}

static void check(cudaError_t status) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
        std::exit(1);
    }
}

template <typename T> static T *zeros(size_t count) {
    T *array = nullptr;
    check(cudaMalloc(&array, count * sizeof(T)));
    check(cudaMemset(array, 0, count * sizeof(T)));
    return array;
}

int main(int argc, char **argv) {
    const int launches = argc > 1 ? std::atoi(argv[1]) : 30;
    constexpr int kVectors = kElements / 4;
    float4 *sum = zeros<float4>(kVectors), *a = zeros<float4>(kVectors),
           *b = zeros<float4>(kVectors);
    float *result = zeros<float>(kPoints);
    unsigned *ends = zeros<unsigned>(kWalkers), *links = zeros<unsigned>(kElements);

    for (int launch = 0; launch < launches; ++launch) {
        if (launch % 3 == 0)
            stream_triad<<<kVectors / kBlock, kBlock>>>(sum, a, b, 3.0f);
        else if (launch % 3 == 1)
            iterate_map<<<kPoints / kBlock, kBlock>>>(result, 0.5f, 1.0f);
        else
            chase_pointers<<<kWalkers / 32, 32>>>(ends, links, launch * kWalkers);
        check(cudaGetLastError());
    }
    check(cudaDeviceSynchronize());
    std::printf("ran %d kernels\n", launches);
}
