// Small CUDA programs with known numbers of events. The argument names one.

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cuda_runtime.h>
#include <map>
#include <nvtx3/nvToolsExt.h>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

// Their header is a package of its own, which not every installation has.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__global__ void empty() {}

static void launch(int count, cudaStream_t stream = nullptr) {
    for (int i = 0; i < count; ++i)
        empty<<<1, 1, 0, stream>>>();
}

static void launch_and_wait(int count) {
    launch(count);
    cudaDeviceSynchronize();
}

template <typename Work> static cudaGraph_t capture(cudaStream_t stream, Work work) {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    work();
    cudaStreamEndCapture(stream, &graph);
    return graph;
}

static void replay(cudaGraph_t graph, int count, cudaStream_t stream) {
    cudaGraphExec_t executable;
    cudaGraphInstantiate(&executable, graph);
    for (int i = 0; i < count; ++i)
        cudaGraphLaunch(executable, stream);
    cudaStreamSynchronize(stream);
}

// Prints the nanoseconds that a launch takes.
static void timed(cudaStream_t) {
    constexpr int kLaunches = 200000;
    launch_and_wait(10000);
    const auto start = std::chrono::steady_clock::now();
    launch_and_wait(kLaunches);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    std::printf("ns per launch: %f\n", time.count() / kLaunches);
}

static void large_graph(cudaStream_t stream) {
    replay(capture(stream, [=] { launch(2000, stream); }), 200, stream);
}

// Two executables that are never launched, and one with a kernel and then a child graph of three.
static void child_graph(cudaStream_t stream) {
    const cudaGraph_t child = capture(stream, [=] { launch(3, stream); });
    const cudaGraph_t outer = capture(stream, [=] { launch(1, stream); });
    replay(child, 0, stream);
    replay(child, 0, stream);
    cudaGraphNode_t first, node;
    size_t count = 1;
    cudaGraphGetNodes(outer, &first, &count);
    cudaGraphAddChildGraphNode(&node, outer, &first, 1, child);
    replay(outer, 5, stream);
}

static void memory(cudaStream_t) {
    std::vector<char> pageable(1000);
    char *device;
    cudaMalloc(&device, 4096);
    cudaMemset(device, 0, 4096);
    cudaMemcpy(device, pageable.data(), 1000, cudaMemcpyHostToDevice);
    cudaMemcpy(device + 2048, device, 500, cudaMemcpyDeviceToDevice);
    cudaMemcpy(pageable.data(), device, 250, cudaMemcpyDeviceToHost);
    cudaFree(device);
}

// Four threads, each of which launches 1000 kernels inside a range of its own.
static void threads(cudaStream_t) {
    std::vector<std::thread> workers;
    for (const char *name : {"a", "b", "c", "d"})
        workers.emplace_back([=] {
            nvtxRangePushA(name);
            launch_and_wait(1000);
            nvtxRangePop();
        });
    for (std::thread &worker : workers)
        worker.join();
}

// 30 kernels and 3 graph launches of 2 fall inside the selected regions.
static void selected(cudaStream_t stream) {
    cudaGraphExec_t executable;
    cudaGraphInstantiate(&executable, capture(stream, [=] { launch(2, stream); }));
    for (int i = 0; i < 3; ++i) {
        launch(100);
        cudaGraphLaunch(executable, stream);
        cudaProfilerStart();
        launch(10);
        cudaGraphLaunch(executable, stream);
        cudaProfilerStop();
    }
    launch_and_wait(100);
}

// A kernel every 10 ms, for three seconds.
static void steady(cudaStream_t) {
    for (int i = 0; i < 300; ++i)
        launch_and_wait(1), usleep(10000);
}

static void killed(cudaStream_t) {
    launch_and_wait(1000);
    sleep(1);
    raise(SIGKILL);
}

static void abrupt_exit(cudaStream_t) {
    launch_and_wait(1000);
    _exit(0);
}

int main(int argc, char **argv) {
    const std::map<std::string, void (*)(cudaStream_t)> programs = {
        {"timed", timed},   {"large-graph", large_graph}, {"child-graph", child_graph},
        {"memory", memory}, {"threads", threads},         {"selected", selected},
        {"steady", steady}, {"killed", killed},           {"abrupt-exit", abrupt_exit},
    };
    cudaStream_t stream;
    if (argc != 2 || cudaStreamCreate(&stream) != cudaSuccess)
        return 2;
    programs.at(argv[1])(stream);
    return cudaGetLastError();
}
