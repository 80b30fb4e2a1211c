// What a reader of modules must follow: inlined and called functions, loops, and each kind of
// access.

__device__ float fetch(const float *in, int at) { return __ldcv(in + at); }
__device__ float fetch_twice(const float *in, int at) { return fetch(in, at) * fetch(in, 2 * at); }

__device__ __noinline__ float called(const float *in, int at) { return 3 * fetch(in, at); }

extern "C" __global__ void chain(float *out, const float *in, int rounds) {
    // The compiler would make one load of two that are alike.
    float next = __ldcv(in + threadIdx.x); // first load
    float sum = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
        sum = sum * sum + next;          // use
        next = in[round * rounds + 640]; // later load
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void accesses(float *out, const float *in, int at) {
    __shared__ float tile[256];
    const unsigned address = __cvta_generic_to_shared(tile + threadIdx.x);
    asm("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(in + at) : "memory"); // copy
    asm("cp.async.commit_group; cp.async.wait_group 0;" ::: "memory");
    __syncthreads();
    volatile float own[8];
    own[at % 8] = tile[at];
    tile[at + 1] = own[threadIdx.x % 8] + fetch_twice(in, at) + called(in, at);
    atomicAdd(out, 1.0f);
    out[atomicAdd(reinterpret_cast<int *>(out) + 1, at)] = atomicAdd(out + 2, 2.0f);
}
