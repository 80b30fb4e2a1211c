// Two kernels that wait for each other on two streams, and a third that waits for nothing.

#include <cstdio>

constexpr int kRounds = 12;
constexpr int kElements = 1 << 26;

// With `turns` at 0 it returns at once, as a warm-up does.
__global__ void take_turns(volatile int *ball, int side, int turns) {
    for (int turn = 0; turn < turns; ++turn) {
        while (*ball % 2 != side) {
        }
        *ball = *ball + 1;
    }
}

__global__ void scale(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

int main() {
    int *ball;
    float *values;
    cudaStream_t streams[2];
    cudaMalloc(&ball, sizeof *ball);
    cudaMemset(ball, 0, sizeof *ball);
    cudaMalloc(&values, kElements * sizeof *values);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    for (int round = 0; round <= kRounds; ++round) {
        cudaDeviceSynchronize();
        for (int side : {0, 1})
            take_turns<<<1, 1, 0, streams[side]>>>(ball, side, round ? 100 : 0);
        cudaDeviceSynchronize();
        scale<<<kElements / 256, 256>>>(values);
    }
    int passes = 0;
    cudaMemcpy(&passes, ball, sizeof passes, cudaMemcpyDeviceToHost);
    std::printf("the ball was passed %d times\n", passes);
    return passes != 200 * kRounds;
}
