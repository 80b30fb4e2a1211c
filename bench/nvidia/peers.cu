// What NVIDIA's own libraries reach: a device-to-device copy, and cuBLAS products on random data.
// Prints a name and the best rate of ROUNDS, in GB/s or GFLOP/s.
//
//   peers ROUNDS SIDE...

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr size_t kCopyBytes = size_t(2) << 30;

static void check(int status) {
    if (status != 0) {
        std::fprintf(stderr, "a CUDA call gave %d\n", status);
        std::exit(1);
    }
}

// Values between -1 and 1.
template <typename T> __global__ void scramble(T *values) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned mixed = (i ^ i >> 7) * 0x9e3779b9u;
    values[i] = T(int((mixed ^ mixed >> 15) * 0x85ebca6bu) / 2147483648.0f);
}

template <typename Work>
static void report(const char *name, int rounds, double amount, Work work) {
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    float best_ms = 1e30f, ms;
    for (int round = 0; round < rounds; ++round) {
        check(cudaEventRecord(start));
        work();
        check(cudaEventRecord(end));
        check(cudaEventSynchronize(end));
        check(cudaEventElapsedTime(&ms, start, end));
        best_ms = std::min(best_ms, ms);
    }
    std::printf("%s %.1f\n", name, amount / best_ms / 1e6);
}

template <typename T, typename Scale>
static void product(const char *name, int rounds, size_t side, cublasHandle_t blas, char *memory,
                    cudaDataType type, cublasComputeType_t compute) {
    T *a = reinterpret_cast<T *>(memory), *b = a + side * side, *c = b + side * side;
    scramble<<<2 * side * side / 256, 256>>>(a);
    const Scale one = 1, zero = 0;
    report(name, rounds, 2.0 * side * side * side, [&] {
        check(cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, side, side, side, &one, a, type, side, b,
                           type, side, &zero, c, type, side, compute, CUBLAS_GEMM_DEFAULT));
    });
}

int main(int argc, char **argv) {
    const int rounds = argc > 1 ? std::atoi(argv[1]) : 1;
    char *memory;
    cublasHandle_t blas;
    check(cudaMalloc(&memory, 2 * kCopyBytes));
    check(cublasCreate(&blas));
    for (int argument = 2; argument < argc; ++argument) {
        const size_t n = std::atoi(argv[argument]);
        product<__nv_bfloat16, float>("BF16", rounds, n, blas, memory, CUDA_R_16BF,
                                      CUBLAS_COMPUTE_32F);
        product<__half, float>("FP16", rounds, n, blas, memory, CUDA_R_16F, CUBLAS_COMPUTE_32F);
        product<float, float>("TF32", rounds, n, blas, memory, CUDA_R_32F,
                              CUBLAS_COMPUTE_32F_FAST_TF32);
        product<float, float>("FP32", rounds, n, blas, memory, CUDA_R_32F, CUBLAS_COMPUTE_32F);
        product<double, double>("FP64", rounds, n, blas, memory, CUDA_R_64F, CUBLAS_COMPUTE_64F);
    }
    report("copy", rounds, 2.0 * kCopyBytes, [&] {
        check(cudaMemcpyAsync(memory + kCopyBytes, memory, kCopyBytes, cudaMemcpyDeviceToDevice));
    });
}
