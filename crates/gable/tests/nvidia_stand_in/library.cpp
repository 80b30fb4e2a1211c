// Stands in for both libcuda and CUPTI, and replays launches that an H100 ran.
//
// STAND_IN_REPLAY names the table to replay, STAND_IN_FAULT a way to misbehave, STAND_IN_GPUS
// adds a second device, and STAND_IN_LOG a file for a line on each launch that is counted.
// Structures are reached by offset, apart from gable's declarations. As was seen on that GPU:
// - records wait until they are flushed, and ranges are known by their order alone;
// - a wait spoils a graph capture, and a graph spoils the ranges around it;
// - a profiler keeps its first schedule, and each start counts the next pass of that. A counter
//   of any other pass is NaN, with no error;
// - a kernel that is timed runs more instructions;
// - a schedule keeps its passes in order, but for the one that adds code, which is last;
// - a graph that runs with records off overwrites the ends in those of its last launch;
// - a counted kernel that waits for a later one never ends.
// With STAND_IN_SAMPLER, a wait lasts as long as the kernels do, and sampler.cpp is told of each.

#include "sampler.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <sys/file.h>
#include <unistd.h>
#include <utility>
#include <vector>

namespace {

struct Kernel {
    std::string name;
    uint32_t blocks, threads, shared_bytes, local_bytes, registers;
    uint64_t start, end;
    std::map<std::string, double> counters;
};

struct Execution {
    const Kernel *kernel;
    // For a call, `graph` is the function.
    uint32_t correlation, graph, device;
    uint64_t start;
    // If not 0, this is the call that this thread made, and no kernel.
    uint32_t caller;
    uint32_t stream = 0;
    // If not 0, its record ends then.
    uint64_t released = 0;
};

struct Range {
    const Kernel *kernel;
    size_t pass;
    bool timed;
};

struct Profiler {
    std::vector<size_t> schedule;
    size_t starts = 0, capacity = 0;
    char *data = nullptr;
    bool reserved = false, counting = false, spoiled = false;
    std::vector<Range> ranges;
};

struct State {
    // gable flushes from a thread of its own.
    std::recursive_mutex mutex;
    uint64_t (*clock)() = nullptr;
    std::vector<Kernel> kernels;
    std::map<std::string, size_t> pass_of;
    Callback callback = nullptr;
    std::atomic<bool> enabled[16] = {};
    std::map<uint32_t, bool> silent;
    void (*lend)(char **, size_t *, size_t *) = nullptr;
    void (*receive)(void *, uint32_t, char *, size_t, size_t) = nullptr;
    std::atomic<uint32_t> correlation = 0;
    uint32_t device = 0, stream = 0, last_graph = 0;
    uint64_t busy_until = 0;
    // Whether a kernel is waiting for the next launch on another stream.
    std::atomic<bool> blocked = false;
    std::vector<Execution> unflushed;
    bool tracing = false, tracing_calls = false;
    bool running = false, capturing = false, next_waits = false;
    std::vector<const Kernel *> graph;
    // A device's context and its profiler object are both the address of its entry.
    Profiler profilers[2];
    int table = open(std::getenv("STAND_IN_REPLAY"), O_RDONLY | O_CLOEXEC);
};

// Never destroyed, because gable's exit handler still calls in.
State &state = *new State;

const char *const kFunctions[] = {"INVALID",
                                  "cuLaunchKernel",
                                  "cuCtxSynchronize",
                                  "cuStreamBeginCapture_v2",
                                  "cuStreamEndCapture",
                                  "cuGraphLaunch",
                                  "cuDevicePrimaryCtxReset_v2",
                                  "cuStreamCreate"};
enum Function : uint32_t {
    Launch = 1,
    Synchronize,
    BeginCapture,
    EndCapture,
    GraphLaunch,
    Reset,
    CreateStream
};
constexpr size_t kRecordSize = 216;

void load_table() {
    std::ifstream table(std::getenv("STAND_IN_REPLAY"));
    size_t passes = 0;
    for (std::string line, word; std::getline(table, line);) {
        std::istringstream words(line);
        words >> word;
        if (word == "pass") {
            for (++passes; words >> word;)
                state.pass_of[word] = passes;
        } else {
            Kernel &kernel = state.kernels.emplace_back();
            words >> kernel.name >> kernel.blocks >> kernel.threads >> kernel.shared_bytes >>
                kernel.local_bytes >> kernel.registers >> kernel.start >> kernel.end;
            while (words >> word)
                words >> kernel.counters[word];
        }
    }
}

// Runs `body` between the two callbacks of a driver function.
template <typename Body>
int traced(Function function, Body body, void *arguments = nullptr, const char *symbol = nullptr) {
    int result = 0;
    uint64_t data[9] = {};
    at<const char *>(data, 8) = kFunctions[function];
    at<void *>(data, 16) = arguments;
    at<int *>(data, 24) = &result;
    at<const char *>(data, 32) = symbol;
    at<void *>(data, 40) = &state.profilers[state.device];
    const uint32_t correlation = at<uint32_t>(data, 64) = ++state.correlation;
    for (uint32_t site : {0, 1}) {
        if (site == 1) {
            const std::lock_guard lock(state.mutex);
            if (state.tracing_calls && !state.silent[function])
                state.unflushed.push_back(
                    {nullptr, correlation, function, 0, state.clock(), uint32_t(gettid())});
            result = body(correlation);
        }
        at<uint32_t>(data, 0) = site;
        if (state.enabled[function])
            state.callback(nullptr, 1, function, data);
    }
    return result;
}

void execute(const Kernel *kernel, uint32_t correlation, uint32_t graph) {
    state.running = state.running || state.tracing;
    const uint64_t earliest = state.busy_until + 2000;
    const uint64_t ns = kernel->end - kernel->start;
    const uint64_t start = has_sampler() ? run_sampled(earliest, ns, kernel->counters)
                                         : std::max(boot_time(), earliest);
    state.busy_until = start + ns;
    if (sample_code)
        sample_code(kernel->name.c_str(), state.tracing);
    if (state.stream && state.blocked.exchange(false))
        for (Execution &waiter : state.unflushed)
            if (waiter.released == 1)
                waiter.released = start + 1000;
    if (state.tracing)
        state.unflushed.push_back(
            {kernel, correlation, graph, state.device, start, 0, state.stream});
    const bool waits = std::exchange(state.next_waits, false);
    if (waits && state.tracing)
        state.unflushed.back().released = 1;
    state.blocked = state.blocked || waits;
    Profiler &profiler = state.profilers[state.device];
    if (!profiler.counting)
        return;
    profiler.spoiled |= graph;
    const size_t pass = profiler.schedule[(profiler.starts - 1) % profiler.schedule.size()];
    profiler.ranges.push_back({kernel, fault("no-values") ? 0 : pass, state.tracing});
    if (const char *log = std::getenv("STAND_IN_LOG"))
        std::ofstream(log, std::ios::app) << kernel - state.kernels.data() << '\n';
    while (waits)
        pause();
}

Profiler &profiler_of(void *parameters) { return *at<Profiler *>(parameters, 16); }

void write_record(char *record, const Execution &execution) {
    if (execution.caller) {
        at<uint32_t>(record, 0) = 4;
        at<uint32_t>(record, 4) = execution.graph;
        at<uint64_t>(record, 8) = at<uint64_t>(record, 16) = execution.start;
        at<uint32_t>(record, 28) = execution.caller;
        at<uint32_t>(record, 32) = execution.correlation;
        return;
    }
    const Kernel &kernel = *execution.kernel;
    at<uint32_t>(record, 0) = 10;
    at<uint16_t>(record, 6) = kernel.registers;
    at<uint64_t>(record, 16) = state.running ? 0 : execution.start;
    at<uint64_t>(record, 24) = state.running ? 0 : execution.start + kernel.end - kernel.start;
    if (execution.released && !state.running)
        at<uint64_t>(record, 24) = execution.released;
    at<uint32_t>(record, 40) = execution.device;
    at<uint32_t>(record, 48) = execution.stream;
    const uint32_t shape[] = {kernel.blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes};
    std::memcpy(record + 52, shape, sizeof shape);
    at<uint32_t>(record, 92) = execution.correlation;
    at<const char *>(record, 104) = kernel.name.c_str();
    at<uint32_t>(record, 156) = execution.graph;
}

int switch_kind(int kind, bool on) {
    const std::lock_guard lock(state.mutex);
    if (kind == 10 && on && blocks_timing && blocks_timing())
        return 14;
    if (kind == 10 || kind == 4)
        (kind == 10 ? state.tracing : state.tracing_calls) = on;
    return 0;
}

// The passes of the example that a schedule needs. A sampler has one.
struct Host {
    bool samples;
    std::vector<char> passes;
};

Host &host_of(void *parameters) { return *at<Host *>(parameters, 16); }

} // namespace

extern "C" {

// The driver.

int cuInit(unsigned) {
    if (fault("no-device"))
        return 100;
    load_table();
    if (const char *path = std::getenv("CUDA_INJECTION64_PATH"))
        reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    if (load_module && state.callback)
        load_module(state.callback);
    return 0;
}

int cuGetErrorName(int code, const char **name) {
    return *name = code == 100 ? "CUDA_ERROR_NO_DEVICE" : "CUDA_ERROR_UNKNOWN", 0;
}
int cuDriverGetVersion(int *version) {
    // A call that is traced reads the clock.
    const std::lock_guard lock(state.mutex);
    if (state.tracing_calls)
        state.clock();
    return *version = 13000, 0;
}
int cuDeviceGetCount(int *count) { return *count = std::getenv("STAND_IN_GPUS") ? 2 : 1, 0; }
int cuDeviceGetName(char *name, int, int) { return std::strcpy(name, "NVIDIA H100 80GB HBM3"), 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) {
    int count;
    return cuDeviceGetCount(&count), std::memset(uuid, 7 + device, 16), device < count ? 0 : 101;
}
int cuCtxGetDevice(int *device) { return *device = state.device, 0; }
int cuCtxPushCurrent_v2(void *) { return 0; }
int cuCtxPopCurrent_v2(void **) { return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) {
    return *context = &state.profilers[device], 0;
}
int cuDevicePrimaryCtxRelease_v2(int) { return 0; }
int cuStreamIsCapturing(void *, int *status) { return *status = state.capturing, 0; }

int cuFuncGetAttribute(int *bytes, int, const Kernel *kernel) {
    return *bytes = kernel->local_bytes, 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int) {
    const std::map<int, int> h100 = {{10, 32},   {13, 1980000},  {16, 132},   {36, 2619000},
                                     {37, 5120}, {38, 52428800}, {39, 2048},  {75, 9},
                                     {76, 0},    {81, 233472},   {82, 65536}, {87, 2},
                                     {106, 32},  {111, 1024}};
    return *value = h100.at(attribute), 0;
}

int cuCtxSynchronize() {
    if (state.capturing)
        std::abort();
    while (state.blocked || (has_sampler() && boot_time() < state.busy_until))
        usleep(100);
    return traced(Synchronize, [](uint32_t) { return state.running = false, 0; });
}

// What the test program does.

size_t standInKernels() { return state.kernels.size(); }

void standInSetDevice(uint32_t device) { state.device = device; }

// With `more_blocks`, it is the row's kernel in another shape.
int standInLaunch(size_t row, bool valid, uint32_t more_blocks) {
    const Kernel &kernel = state.kernels.at(row);
    alignas(8)
        uint32_t arguments[14] = {0, 0, kernel.blocks + more_blocks, 1, 1, kernel.threads, 1, 1};
    at<const Kernel *>(arguments, 0) = &kernel;
    const auto launch = [&](uint32_t correlation) {
        if (valid && state.capturing)
            state.graph.push_back(&kernel);
        else if (valid)
            execute(&kernel, correlation, 0);
        return valid ? 0 : 1;
    };
    return traced(Launch, launch, arguments, kernel.name.c_str());
}

int standInSetStream(uint32_t stream) {
    state.stream = stream;
    return stream ? traced(CreateStream, [](uint32_t) { return 0; }) : 0;
}

// Launches a row's kernel, which then waits for the next launch on another stream.
void standInLaunchWaiter(size_t row) {
    state.next_waits = true;
    standInLaunch(row, true, 0);
}

int standInCapture(bool begin) {
    return traced(begin ? BeginCapture : EndCapture,
                  [=](uint32_t) { return state.capturing = begin, 0; });
}

int standInLaunchGraph() {
    const auto launch = [](uint32_t correlation) {
        for (const Kernel *kernel : state.graph)
            execute(kernel, correlation, 1);
        if (state.tracing)
            state.last_graph = correlation;
        else
            for (Execution &earlier : state.unflushed)
                if (!earlier.caller && earlier.correlation == state.last_graph)
                    earlier.released = state.busy_until;
        return 0;
    };
    void *executable = &state.graph;
    return traced(GraphLaunch, launch, &executable);
}

int standInReset() {
    return traced(Reset, [](uint32_t) {
        return state.profilers[state.device].reserved ? std::abort(), 1 : 0;
    });
}

// CUPTI: callbacks and activity.

int cuptiGetVersion(uint32_t *version) {
    return *version = fault("old-cupti") ? 22 : fault("cupti-12") ? 28 : 130001, 0;
}
int cuptiGetResultString(int, const char **name) { return *name = "CUPTI_ERROR", 0; }
int cuptiEnableCallback(uint32_t on, void *, int domain, uint32_t id) {
    if (domain == 1 && id < std::size(state.enabled))
        state.enabled[id] = on;
    return 0;
}

int cuptiGetCallbackName(int, uint32_t id, const char **name) {
    return id < std::size(kFunctions) ? *name = kFunctions[id], 0 : 1;
}

int cuptiSubscribe(void **, decltype(state.callback) callback, void *) {
    return fault("another-profiler") || state.callback ? 39 : (state.callback = callback, 0);
}

int cuptiActivityRegisterCallbacks(decltype(state.lend) lend, decltype(state.receive) receive) {
    return state.lend = lend, state.receive = receive, 0;
}

int cuptiActivityEnable(int kind) { return switch_kind(kind, true); }
int cuptiActivityDisable(int kind) { return switch_kind(kind, false); }
int cuptiActivityEnableRuntimeApi(uint32_t, uint8_t) { return 0; }
int cuptiActivityEnableDriverApi(uint32_t id, uint8_t on) {
    const std::lock_guard lock(state.mutex);
    return state.silent[id] = !on, 0;
}
int cuptiSetThreadIdType(int) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)()) { return state.clock = clock, 0; }
int cuptiGetGraphExecId(void *, uint32_t *id) { return *id = 1, 0; }
int cuptiActivityGetNumDroppedRecords(void *, uint32_t, size_t *count) { return *count = 0, 0; }

int cuptiActivityGetNextRecord(char *buffer, size_t used, char **record) {
    *record = *record ? *record + kRecordSize : buffer;
    return *record < buffer + used ? 0 : 12;
}

int cuptiActivityFlushAll(uint32_t forced) {
    const std::lock_guard lock(state.mutex);
    while (!state.unflushed.empty() && (forced || !state.running)) {
        char *buffer;
        size_t size, most;
        state.lend(&buffer, &size, &most);
        const size_t count = std::min(state.unflushed.size(), size / kRecordSize);
        for (size_t i = 0; i < count; ++i)
            write_record(buffer + i * kRecordSize, state.unflushed[i]);
        state.unflushed.erase(state.unflushed.begin(), state.unflushed.begin() + count);
        state.receive(nullptr, 0, buffer, size, count * kRecordSize);
    }
    return 0;
}

// CUPTI: scheduling. Counters fit one pass if they shared one on the H100.

int cuptiProfilerInitialize(void *) { return 0; }
int cuptiDeviceGetChipName(void *p) { return at<const char *>(p, 24) = "GH100", 0; }
int cuptiProfilerHostInitialize(void *p) {
    return at<Host *>(p, 40) = new Host{at<int>(p, 16) == 1, {}}, 0;
}
int cuptiProfilerHostDeinitialize(void *p) { return delete &host_of(p), 0; }
int cuptiProfilerHostGetConfigImageSize(void *p) {
    return at<size_t>(p, 24) = host_of(p).passes.size(), 0;
}
int cuptiProfilerHostGetConfigImage(void *p) {
    std::vector<char> &passes = host_of(p).passes;
    const size_t last = state.pass_of.at("sm__sass_inst_executed.sum");
    std::stable_partition(passes.begin(), passes.end(), [=](size_t pass) { return pass != last; });
    return std::copy(passes.begin(), passes.end(), at<char *>(p, 32)), 0;
}
int cuptiProfilerHostGetNumOfPasses(void *p) { return at<size_t>(p, 32) = at<size_t>(p, 16), 0; }

int cuptiProfilerHostConfigAddMetrics(void *p) {
    Host &host = host_of(p);
    std::set<char> passes;
    for (size_t i = 0; i < at<size_t>(p, 32); ++i) {
        const char *name = at<const char **>(p, 24)[i];
        if (host.samples ? !can_sample(name) : !state.pass_of.count(name))
            return 1;
        passes.insert(host.samples ? 0 : state.pass_of[name]);
    }
    return host.passes.insert(host.passes.end(), passes.begin(), passes.end()), 0;
}

// CUPTI: the range profiler. Its data is a count of ranges, and then the ranges.

int cuptiRangeProfilerEnable(void *p) {
    Profiler *profiler = at<Profiler *>(p, 24) = at<Profiler *>(p, 16);
    return fault("no-permission") ? 35 : std::exchange(profiler->reserved, true) ? 7 : 0;
}
int cuptiRangeProfilerDisable(void *p) {
    return flock(state.table, LOCK_UN), profiler_of(p) = {}, 0;
}
int cuptiRangeProfilerGetCounterDataSize(void *p) {
    return at<size_t>(p, 56) = 8 + sizeof(Range) * at<size_t>(p, 40), 0;
}
int cuptiRangeProfilerCounterDataImageInitialize(void *p) { return *at<size_t *>(p, 32) = 0, 0; }
int cuptiRangeProfilerGetCounterDataInfo(void *p) {
    return at<size_t>(p, 32) = *at<size_t *>(p, 16), 0;
}

int cuptiRangeProfilerSetConfig(void *p) {
    Profiler &profiler = profiler_of(p);
    if (profiler.schedule.empty()) {
        profiler.schedule.assign(at<char *>(p, 32), at<char *>(p, 32) + at<size_t>(p, 24));
        profiler.starts = at<size_t>(p, 80);
    }
    profiler.data = at<char *>(p, 48);
    profiler.capacity = at<size_t>(p, 64);
    return 0;
}

int cuptiRangeProfilerStart(void *p) {
    // One process at a time has the counters.
    if (flock(state.table, LOCK_EX | LOCK_NB))
        return 26;
    Profiler &profiler = profiler_of(p);
    profiler.ranges.assign(fault("stray-range") ? 1 : 0, {&state.kernels.back(), 0, false});
    return ++profiler.starts, profiler.counting = true, 0;
}

int cuptiRangeProfilerStop(void *p) {
    Profiler &profiler = profiler_of(p);
    at<size_t>(p, 24) = profiler.starts % profiler.schedule.size();
    return profiler.counting = false, profiler.spoiled ? 999 : 0;
}

int cuptiRangeProfilerDecodeData(void *p) {
    Profiler &profiler = profiler_of(p);
    const size_t count = std::min(profiler.ranges.size(), profiler.capacity);
    at<size_t>(profiler.data, 0) = count;
    std::copy_n(profiler.ranges.begin(), count, &at<Range>(profiler.data, 8));
    return at<size_t>(p, 24) = profiler.ranges.size() - count, 0;
}

int cuptiProfilerHostEvaluateToGpuValues(void *p) {
    if (host_of(p).samples)
        return evaluate_sample(at<char *>(p, 24), at<size_t>(p, 40), at<const char **>(p, 48),
                               at<size_t>(p, 56), at<double *>(p, 64)),
               0;
    const Range &range = (&at<Range>(at<char *>(p, 24), 8))[at<size_t>(p, 40)];
    for (size_t i = 0; i < at<size_t>(p, 56); ++i) {
        const std::string name = at<const char **>(p, 48)[i];
        const bool counted = state.pass_of.at(name) == range.pass;
        const double added = range.timed && name.find("inst_executed") != name.npos ? 13 : 0;
        at<double *>(p, 64)[i] = counted ? range.kernel->counters.at(name) + added : NAN;
    }
    return 0;
}

} // extern "C"
