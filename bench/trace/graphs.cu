// Launches two executables of one graph, to check that a trace tells their nodes apart.
//
// The graph is add -> {twice, add} -> add -> copy -> twice. With the default 50 iterations there
// are 101 launches that succeed and one that fails: 505 kernels and 101 copies in graphs.

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <vector>

constexpr int kCount = 1024;
constexpr size_t kBytes = kCount * sizeof(float);

__global__ void add_one(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }
__global__ void twice(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] *= 2; }

static void check(cudaError_t result) {
    if (result != cudaSuccess) {
        std::fprintf(stderr, "%s\n", cudaGetErrorString(result));
        std::exit(1);
    }
}

static cudaGraph_t build_graph(float *device, const float *host) {
    cudaGraph_t graph;
    check(cudaGraphCreate(&graph, 0));
    const auto kernel = [&](void (*function)(float *), std::vector<cudaGraphNode_t> after) {
        void *arguments[] = {&device};
        const cudaKernelNodeParams launch{(void *)function, 8, 128, 0, arguments, nullptr};
        cudaGraphNode_t node;
        check(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &launch));
        return node;
    };
    const auto first = kernel(add_one, {});
    const auto left = kernel(twice, {first}), right = kernel(add_one, {first});
    const auto joined = kernel(add_one, {left, right});
    cudaGraphNode_t copy;
    check(cudaGraphAddMemcpyNode1D(&copy, graph, &joined, 1, device, host, kBytes,
                                   cudaMemcpyHostToDevice));
    kernel(twice, {copy});
    return graph;
}

int main(int argc, char **argv) {
    const int iterations = argc > 1 ? std::atoi(argv[1]) : 50;
    float *device, *host;
    check(cudaMalloc(&device, kBytes));
    check(cudaMallocHost(&host, kBytes));
    for (int i = 0; i < kCount; ++i)
        host[i] = 1;
    check(cudaMemcpy(device, host, kBytes, cudaMemcpyHostToDevice));

    const cudaGraph_t graph = build_graph(device, host);
    cudaGraphExec_t executables[2];
    for (cudaGraphExec_t &executable : executables)
        check(cudaGraphInstantiate(&executable, graph));
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    for (int i = 0; i < 2 * iterations; ++i)
        check(cudaGraphLaunch(executables[i % 2], stream));
    check(cudaStreamSynchronize(stream));

    // Launching a destroyed executable is undefined, so the launch that fails has a null one.
    check(cudaGraphExecDestroy(executables[0]));
    if (cudaGraphLaunch(nullptr, stream) == cudaSuccess)
        return 1;
    check(cudaGraphLaunch(executables[1], stream));
    check(cudaStreamSynchronize(stream));
    check(cudaFree(device));
    check(cudaFreeHost(host));
}
