// A loop that keeps the GPU busy with a copy and some arithmetic. It prints the time of a step.

#include <chrono>
#include <cstdio>

constexpr int kBlock = 256;
constexpr int kVectors = 1 << 25;
constexpr int kPoints = 1 << 22;
constexpr int kWarmUp = 500;
constexpr int kSteps = 3000;

__global__ void copy(float4 *out, const float4 *in) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    out[item] = in[item];
}

__global__ void multiply_add(float *out, float slope) {
    const int item = blockIdx.x * blockDim.x + threadIdx.x;
    float x = item;
#pragma unroll 64
    for (int step = 0; step < 1024; ++step)
        x = x * slope + x;
    out[item] = x;
}

// The time of day, in seconds, when the steps have ended.
double run(int steps, float4 *out, const float4 *in) {
    for (int step = 0; step < steps; ++step) {
        copy<<<kVectors / kBlock, kBlock>>>(out, in);
        multiply_add<<<kPoints / kBlock, kBlock>>>(&out->x, 0.5f);
    }
    cudaDeviceSynchronize();
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    return std::chrono::duration<double>(now).count();
}

int main() {
    float4 *in;
    float4 *out;
    cudaMalloc(&in, kVectors * sizeof *in);
    cudaMalloc(&out, kVectors * sizeof *out);
    const double warm = run(kWarmUp, out, in);
    const double end = run(kSteps, out, in);
    std::printf("warm at: %.3f\nus per step: %.1f\n", warm, (end - warm) / kSteps * 1e6);
    return cudaGetLastError() != cudaSuccess;
}
