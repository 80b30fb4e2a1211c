// Stands in for libcuda and CUPTI as a trace uses them. Like CUPTI it holds records until they are
// flushed, makes none of a kind that is off, and lets a second client replace the first.
// Structures are reached by offset, apart from gable's declarations.

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <mutex>
#include <set>
#include <unistd.h>
#include <vector>

namespace {

enum Kind : uint32_t { Driver = 4, Runtime = 5, Kernel = 10 };
using Record = std::array<char, 216>;

struct State {
    std::recursive_mutex mutex;
    std::set<uint32_t> kinds;
    std::vector<Record> held;
    uint64_t (*clock)() = nullptr;
    void (*lend)(char **, size_t *, size_t *) = nullptr;
    void (*receive)(void *, uint32_t, char *, size_t, size_t) = nullptr;
    uint32_t correlation = 0, subscribers = 0;
};

// Never destroyed, because gable's exit handler still calls in.
State &state = *new State;

template <typename T> void put(Record &record, size_t offset, T value) {
    std::memcpy(record.data() + offset, &value, sizeof value);
}

Record *begin_record(Kind kind, size_t times_offset) {
    if (!state.kinds.count(kind))
        return nullptr;
    Record &record = state.held.emplace_back();
    put(record, 0, kind);
    put(record, times_offset, state.clock());
    put(record, times_offset + 8, state.clock());
    return &record;
}

void record_call(Kind kind) {
    ++state.correlation;
    if (Record *record = begin_record(kind, 8)) {
        put<uint32_t>(*record, 28, gettid());
        put(*record, 32, state.correlation);
    }
}

} // namespace

extern "C" {

void standInStart() {
    if (const char *path = std::getenv("CUDA_INJECTION64_PATH"))
        reinterpret_cast<int (*)()>(dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
}

void standInLaunch(const char *name, bool finishes) {
    const std::lock_guard lock(state.mutex);
    record_call(Runtime);
    if (Record *record = begin_record(Kernel, 16)) {
        put(*record, 52, std::array<uint32_t, 6>{8, 1, 1, 128, 1, 1});
        put(*record, 92, state.correlation);
        put(*record, 104, name);
        if (!finishes)
            put(*record, 16, std::array<uint64_t, 2>{});
    }
}

void standInSecondClient() {
    const std::lock_guard lock(state.mutex);
    state.clock = [] { return uint64_t{1}; };
    state.lend = nullptr;
}

int cuDriverGetVersion(int *version) {
    const std::lock_guard lock(state.mutex);
    record_call(Driver);
    return *version = 13000, 0;
}

int cuptiGetVersion(uint32_t *version) { return *version = 130001, 0; }
int cuptiGetResultString(int, const char **name) { return *name = "CUPTI_ERROR", 0; }
int cuptiSubscribe(void **, void *, void *) { return state.subscribers++ ? 39 : 0; }
int cuptiSetThreadIdType(int) { return 0; }
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)()) { return state.clock = clock, 0; }
int cuptiActivityGetNumDroppedRecords(void *, uint32_t, size_t *count) { return *count = 0, 0; }

int cuptiGetCallbackName(int domain, uint32_t id, const char **name) {
    return *name = "cudaLaunchKernel_v7000", domain == 2 && id == 0 ? 0 : 1;
}

int cuptiActivityRegisterCallbacks(decltype(state.lend) lend, decltype(state.receive) receive) {
    return state.lend = lend, state.receive = receive, 0;
}

int cuptiActivityEnable(uint32_t kind) {
    const std::lock_guard lock(state.mutex);
    return state.kinds.insert(kind), 0;
}

int cuptiActivityDisable(uint32_t kind) {
    const std::lock_guard lock(state.mutex);
    return state.kinds.erase(kind), 0;
}

int cuptiActivityGetNextRecord(char *buffer, size_t used, char **record) {
    *record = *record ? *record + sizeof(Record) : buffer;
    return *record < buffer + used ? 0 : 12;
}

int cuptiActivityFlushAll(uint32_t) {
    const std::lock_guard lock(state.mutex);
    if (!state.lend)
        return 0;
    char *buffer;
    size_t size, most, used = state.held.size() * sizeof(Record);
    state.lend(&buffer, &size, &most);
    std::memcpy(buffer, state.held.data(), used);
    state.held.clear();
    state.receive(nullptr, 0, buffer, size, used);
    return 0;
}

} // extern "C"
