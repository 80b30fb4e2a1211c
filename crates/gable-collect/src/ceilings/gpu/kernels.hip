// The bodies of AMD's kernels; amd.rs appends a KERNEL line for each that the chip can run. Nothing
// is included, so that hipRTC and a bare clang both compile it.

#define INLINE __attribute__((device, always_inline)) inline
#define KERNEL(name, ...)                                                                          \
    extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) void name(           \
        char *buffer, unsigned long extent, unsigned repeats) {                                    \
        __VA_ARGS__;                                                                               \
    }

namespace gable {

template <typename T, int N> using Vector = T __attribute__((ext_vector_type(N)));
using Words = Vector<unsigned, 4>;

constexpr unsigned kThreads = 256;
constexpr unsigned kTileBytes = 4 * sizeof(Words) * kThreads;

INLINE unsigned thread() { return __builtin_amdgcn_workitem_id_x(); }
INLINE unsigned long block() { return __builtin_amdgcn_workgroup_id_x(); }
INLINE unsigned long item() { return block() * kThreads + thread(); }

// A value that the compiler can neither foresee nor keep in a scalar register.
template <typename T> INLINE T operand(char *buffer, int number) {
    return reinterpret_cast<T *>(buffer)[number * kThreads + thread()];
}

// Keeps the work that led to `value`, with a store that all but never happens.
template <typename T> INLINE void keep(char *buffer, T value) {
    unsigned words[sizeof value / 4], digest = 0;
    __builtin_memcpy(words, &value, sizeof value);
    for (unsigned word : words)
        digest ^= word;
    if (digest == 0x9e3779b9)
        *reinterpret_cast<unsigned *>(buffer) = digest;
}

// Each work-item reads one element of some arrays, and writes one of others.
template <int Reads, int Writes> INLINE void stream(char *buffer, unsigned long extent) {
    Words sum = thread();
    for (int array = 0; array < Reads; ++array)
        sum ^= reinterpret_cast<Words *>(buffer + array * extent)[item()];
    for (int array = Reads; array < Reads + Writes; ++array)
        reinterpret_cast<Words *>(buffer + array * extent)[item()] = sum;
    if (Writes == 0)
        keep(buffer, sum);
}

// Each workgroup reads tile after tile of a region. No load can be told to miss L1, so workgroups
// start far apart and take steps of their own, lest one find the tile that another has just read.
INLINE void sweep(char *buffer, unsigned long mask, unsigned repeats) {
    const unsigned scattered = unsigned(block()) * 0x9e3779b9u;
    unsigned long tile = scattered >> 20;
    Words sum = 0;
#pragma nounroll
    for (; repeats; --repeats, tile += scattered >> 8 | 1) {
        const Words *rows = reinterpret_cast<Words *>(buffer + (tile * kTileBytes & mask));
        for (unsigned row = 0; row < 4; ++row)
            sum ^= rows[row * kThreads + thread()];
    }
    keep(buffer, sum);
}

template <int Steps> INLINE void shared(char *buffer, unsigned repeats) {
    __attribute__((shared)) Words tile[kThreads];
    auto *own = (volatile __attribute__((address_space(3))) Words *)&tile[thread()];
    Words sum = repeats;
    *own = sum;
#pragma nounroll
    for (; repeats; --repeats)
#pragma unroll
        for (int step = 0; step < Steps; ++step)
            sum ^= *own;
    keep(buffer, sum);
}

// Applies `Steps` of `x = step(x, a)` in each repeat, spread over `Chains` independent results.
template <typename X, typename A, int Chains, int Steps, typename Step>
INLINE void arithmetic(char *buffer, unsigned repeats, Step step) {
    const A a = operand<A>(buffer, 0);
    X x[Chains];
    for (int chain = 0; chain < Chains; ++chain)
        x[chain] = operand<X>(buffer, chain + 1);
#pragma nounroll
    for (; repeats; --repeats)
#pragma unroll
        for (int done = 0; done < Steps; ++done)
            x[done % Chains] = step(x[done % Chains], a);
    for (const X &result : x)
        keep(buffer, result);
}

template <int Steps> INLINE void known(char *buffer, unsigned long extent) {
    double x = reinterpret_cast<double *>(buffer)[item()];
    for (int step = 0; step < Steps; ++step)
        x = __builtin_fma(x, x, x);
    reinterpret_cast<double *>(buffer + extent)[item()] = x;
}

} // namespace gable

using gable::Vector;
