// Threads that launch, fill, copy and make graphs at once, while new kinds of launch keep coming.
// CUPTI deadlocks if its sampler of program counters starts or stops among them unguarded.

#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

constexpr size_t kBytes = 1 << 20;
constexpr int kPhases = 12;

__global__ void add_one(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

static std::atomic<bool> is_over;
static std::atomic<bool> has_failed;

template <typename Work> std::thread repeat(Work work) {
    return std::thread([work] {
        cudaStream_t stream;
        float *values;
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        cudaMalloc(&values, 2 * kBytes);
        while (!is_over) {
            work(stream, values);
            if (cudaStreamSynchronize(stream) != cudaSuccess)
                has_failed = true;
        }
    });
}

static void replay_new_graph(cudaStream_t stream, float *values) {
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
    add_one<<<64, 256, 0, stream>>>(values);
    if (cudaStreamEndCapture(stream, &graph) || cudaGraphInstantiate(&executable, graph))
        return void(has_failed = true);
    for (int launch = 0; launch < 100; ++launch) {
        cudaGraphLaunch(executable, stream);
        std::this_thread::sleep_for(3ms);
    }
}

int main() {
    std::atomic<int> blocks = 1;
    std::vector<std::thread> threads;
    for (int copy = 0; copy < 2; ++copy)
        threads.push_back(repeat([&](cudaStream_t stream, float *values) {
            add_one<<<blocks.load(), 256, 0, stream>>>(values);
        }));
    threads.push_back(repeat(
        [](cudaStream_t stream, float *values) { cudaMemsetAsync(values, 0, kBytes, stream); }));
    threads.push_back(repeat([](cudaStream_t stream, float *values) {
        cudaMemcpyAsync(values, values + kBytes / 4, kBytes, cudaMemcpyDeviceToDevice, stream);
    }));
    threads.push_back(repeat(replay_new_graph));
    for (; blocks <= kPhases; ++blocks)
        std::this_thread::sleep_for(400ms);
    is_over = true;
    for (std::thread &thread : threads)
        thread.join();
    std::puts(has_failed ? "failed" : "done");
    return has_failed;
}
