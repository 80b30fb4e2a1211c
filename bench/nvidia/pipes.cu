// Kernels that each fill one arithmetic pipe. A second stream keeps a default profile to samples.

#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda::wmma;

constexpr int kBlock = 256;
constexpr int kBlocks = 4096;
constexpr int kLaunches = 8;

template <typename Number> __device__ void iterate(Number *out, Number slope, int steps) {
    Number x = out[threadIdx.x];
    Number y = slope;
#pragma unroll 32
    for (int step = 0; step < steps; ++step) {
        x = x * slope + x;
        y = y * slope + y;
    }
    out[blockIdx.x * kBlock + threadIdx.x] = x + y;
}

template <typename In, typename Out, int kSide, int kDepth> __device__ void multiply(Out *out) {
    fragment<matrix_a, kSide, kSide, kDepth, In, row_major> a;
    fragment<matrix_b, kSide, kSide, kDepth, In, col_major> b;
    fragment<accumulator, kSide, kSide, kDepth, Out> c;
    fill_fragment(a, In(1));
    fill_fragment(b, In(1));
    fill_fragment(c, Out(0));
#pragma unroll 16
    for (int step = 0; step < 512; ++step)
        mma_sync(c, a, b, c);
    store_matrix_sync(out, c, kSide, mem_row_major);
}

extern "C" {
__global__ void vector_fp16(half2 *out, half2 slope) { iterate(out, slope, 2048); }
__global__ void vector_fp32(float *out, float slope) { iterate(out, slope, 2048); }
__global__ void vector_fp64(double *out, double slope) { iterate(out, slope, 1024); }
__global__ void matrix_fp16(float *out) { multiply<half, float, 16, 16>(out); }
__global__ void matrix_fp64(double *out) { multiply<double, double, 8, 4>(out); }
__global__ void matrix_int8(int *out) { multiply<signed char, int, 16, 16>(out); }
}

int main() {
    void *out;
    cudaStream_t stream;
    cudaMalloc(&out, kBlocks * kBlock * sizeof(double));
    cudaStreamCreate(&stream);
    for (int launch = 0; launch < kLaunches; ++launch) {
        vector_fp16<<<kBlocks, kBlock, 0, stream>>>((half2 *)out, __float2half2_rn(0.5f));
        vector_fp32<<<kBlocks, kBlock, 0, stream>>>((float *)out, 0.5f);
        vector_fp64<<<kBlocks, kBlock, 0, stream>>>((double *)out, 0.5);
        matrix_fp16<<<kBlocks, kBlock, 0, stream>>>((float *)out);
        matrix_fp64<<<kBlocks, kBlock, 0, stream>>>((double *)out);
        matrix_int8<<<kBlocks, kBlock, 0, stream>>>((int *)out);
    }
    return cudaStreamSynchronize(stream) != cudaSuccess;
}
