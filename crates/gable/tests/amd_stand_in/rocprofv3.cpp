// Stands in for ROCm's rocprofv3. It runs the program, which lists its launches in $STAND_IN_LOG,
// and writes the CSV files that the flags ask for. It honours counters and filters as the real one
// does, and refuses a pass that overfills a block. $STAND_IN_RELEASE chooses the release whose
// flags and form of definitions it takes.
//
// A line of the log is `PID push NAME`, `PID pop` or `PID kernel TAG GRID GPU COPY IN_GRAPH NAME`.
// A kernel runs for TAG microseconds, or three times as long while it is counted. It has one PC
// sample at a load on line 2 of kernel.hip, and TAG at the wait for that on line 3.

#include <regex.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <vector>

using std::string;
using Words = std::vector<string>;

namespace {

std::map<string, Words> flags;
std::vector<Words> groups;
// Each counter of --extra-counters, with its expression if it has one.
std::map<string, string> defined;

[[noreturn]] void refuse(const string &why) {
    fprintf(stderr, "rocprofv3 stand-in: %s\n", why.c_str());
    exit(70);
}

string setting(const char *name) { return getenv(name) ? getenv(name) : ""; }

string contents(const string &path) {
    std::stringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

// Such as 604 for ROCm 6.4.
int release() {
    const string text = setting("STAND_IN_RELEASE");
    return text.empty() ? 700 : 100 * stoi(text) + stoi(text.substr(text.find('.') + 1));
}

Words split(const string &text, const char *separators) {
    Words words;
    for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != string::npos;) {
        words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
        at += words.back().size();
    }
    return words;
}

// The installed table has a name at the start of a line or, in the later form, after a key.
bool is_in_table(const string &counter) {
    static const string table = contents(setting("ROCPROFILER_METRICS_PATH") +
                                         (release() < 713 ? "/counter_defs.yaml" : "/config.yaml"));
    if (table.empty())
        return counter.back() != ']' && counter.find("_ACCUM") == string::npos;
    return table.find(release() < 700 ? "\n" + counter + ":" : "name: " + counter + "\n") !=
           string::npos;
}

// What --extra-counters defines a counter as, or else its name.
string meaning(const string &counter) {
    const auto found = defined.find(counter);
    return found == defined.end() || found->second.empty() ? counter : found->second;
}

// Like the real one, it leaves out what it does not know.
bool is_known(const string &counter) {
    return counter != setting("STAND_IN_UNKNOWN") &&
           (defined.count(counter) || is_in_table(counter));
}

[[noreturn]] void crash(const string &why) {
    fprintf(stderr, "rocprofv3 stand-in: %s\n", why.c_str());
    abort();
}

// Before 7.0 they are appended to the table, a map by name. Later releases look only below one key.
void read_definitions(const string &text) {
    if (text.size() > 131000)
        refuse("the definitions do not fit in an environment variable");
    if (setting("STAND_IN_FAULT") == "definitions" || (release() < 700 && text[0] != '\n'))
        crash("the definitions cannot be parsed");
    const string start = release() < 700 ? "\n\"" : "\"name\":\"";
    for (size_t at = text.find(start); at != string::npos;) {
        const size_t next = text.find(start, at += start.size());
        const string entry = text.substr(at, next - at);
        const size_t key = entry.find("\"expression\":");
        defined[split(entry, "\"")[0]] =
            key == string::npos ? "" : split(entry.substr(key), "\"")[2];
        at = next;
    }
    for (const auto &[name, expression] : defined) {
        if (getenv("ROCPROFILER_METRICS_PATH") && is_in_table(name))
            crash(name + " is defined twice");
        if (!expression.empty() && !is_known(split(expression, "(,")[1]))
            crash("AST was not generated for " + name);
    }
}

void check_slots(const Words &counters) {
    const std::map<string, size_t> slots = {{"SQ", 8},   {"TA", 2},  {"TD", 2},  {"TCP", 4},
                                            {"TCC", 4},  {"CPC", 2}, {"CPF", 2}, {"SPI", 6},
                                            {"GRBM", 2}, {"GL2C", 4}};
    std::map<string, std::set<string>> events;
    int levels = 0;
    for (const string &counter : counters) {
        if (counter == setting("STAND_IN_ABORTS_AT"))
            crash("Could not construct profile cfg");
        const string block = counter.rfind("SQC_", 0) == 0 ? "SQ" : split(counter, "_")[0];
        const Words parts = split(meaning(counter), "(,[");
        const string event = meaning(counter) == counter ? parts[0] : parts[1];
        events[block].insert(event.substr(0, event.find("_sum")));
        if (parts[0] == "accumulate") {
            events[block].insert(counter);
            ++levels;
        }
        if (!slots.count(block) || events[block].size() > slots.at(block) || levels > 1)
            refuse(counter + " does not fit in its pass");
    }
}

// The launch's tag in the millions, and a hash of what is counted. $STAND_IN_VALUES replaces that
// with its `NAME=VALUE` pairs, and zero for the rest.
string value(const string &counter, long tag) {
    const string given = " " + setting("STAND_IN_VALUES");
    if (given.size() > 1) {
        const size_t at = given.find(" " + counter + "=");
        return at == string::npos ? "0.00000000e+00" : split(given.substr(at), " =")[1];
    }
    unsigned hash = 0;
    for (const char letter : meaning(counter))
        hash = (hash * 31 + letter) % 99991;
    return std::to_string(double(tag * 1000000 + hash));
}

bool passes_filters(const string &kernel, long iteration) {
    for (const string &pattern : flags["--kernel-include-regex"]) {
        regex_t compiled;
        if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0)
            refuse("bad pattern " + pattern);
        if (regexec(&compiled, kernel.c_str(), 0, nullptr, 0) != 0)
            return false;
    }
    for (const string &list : flags["--kernel-iteration-range"])
        for (const string &range : split(list, "[], "))
            if (stol(range) <= iteration && iteration <= stol(split(range, "-").back()))
                return true;
    return flags["--kernel-iteration-range"].empty();
}

// What one process writes. As in the real one, a file without rows is absent.
class Process {
  public:
    explicit Process(string pid) : pid(pid) {}

    ~Process() {
        if (samples.empty() || flags["--output-format"].back() != "json")
            return;
        const string source = setting("PWD") + "/kernel.hip:";
        std::ofstream(flags["-d"][0] + "/" + pid + "_results.json")
            << R"({"rocprofiler-sdk-tool": [{"metadata": {"pid": )" << pid
            << R"(}, "kernel_symbols": [)" << symbols.substr(1)
            << R"(], "buffer_records": {"kernel_dispatch": [)" << sampled.substr(1)
            << R"(], "pc_sample_)" << flags["--pc-sampling-method"][0] << R"(": [)"
            << samples.substr(1) << R"(]}, "strings": {"pc_sample_comments": [")" << source
            << R"(2", ")" << source << R"(3"], "pc_sample_instructions": )"
            << R"json(["global_load_dword v1, v[2:3], off", "s_waitcnt vmcnt(0)"]}}]})json";
    }

    void read(const string &kind, std::istream &line) {
        now += 10;
        if (kind == "kernel") {
            launch(line);
        } else if (kind == "push") {
            getline(line >> std::ws, range);
            range_start = now;
        } else if (flags.count("--marker-trace")) {
            call("marker_api_trace", "MARKER_CORE_RANGE_API", range, 0, range_start);
        }
    }

  private:
    std::ostream &file(const string &kind, const string &header) {
        if (!files.count(kind)) {
            if (flags["-o"] != Words{"%pid%"})
                refuse("processes would write over each other");
            files[kind].open(flags["-d"].at(0) + "/" + pid + "_" + kind + ".csv");
            files[kind] << header << ",Start_Timestamp,End_Timestamp\n";
        }
        return files[kind];
    }

    void call(const string &kind, const char *domain, const string &name, long id, long start) {
        file(kind, "Domain,Function,Process_Id,Thread_Id,Correlation_Id")
            << domain << ",\"" << name << "\"," << pid << ',' << pid << ',' << id << ',' << start
            << ',' << now + 1 << '\n';
    }

    void sample(const string &kernel, long tag) {
        const string id = std::to_string(dispatches);
        symbols += R"(,{"kernel_id": )" + id + R"(, "formatted_kernel_name": ")" + kernel + "\"}";
        sampled +=
            R"(,{"start_timestamp": 1, "end_timestamp": 2, "dispatch_info": {"kernel_id": )" + id +
            R"(, "dispatch_id": )" + id + R"(, "agent_id": {"handle": 1}}})";
        for (long count = 0; count <= tag; ++count) {
            samples += R"(,{"inst_index": )" + std::to_string(count > 0) +
                       R"(, "record": {"dispatch_id": )" + id +
                       R"(, "pc": {"code_object_id": 1, "code_object_offset": )" +
                       (count ? "264}" : "256}");
            if (flags["--pc-sampling-method"][0] == "stochastic")
                samples += R"(, "wave_issued": )" + std::to_string(count == 0) +
                           R"(, "snapshot": {"stall_reason": "WAITCNT"})";
            samples += "}}";
        }
    }

    void launch(std::istream &line) {
        long tag, grid, gpu, copy, in_graph;
        string name;
        getline(line >> tag >> grid >> gpu >> copy >> in_graph >> std::ws, name);
        const bool is_new_call = !(in_graph && was_in_graph);
        calls += is_new_call;
        was_in_graph = in_graph;
        if (is_new_call && flags.count("--hip-runtime-trace"))
            call("hip_api_trace", "HIP_RUNTIME_API", "hipLaunchKernel", calls, now);

        // Iterations are those of one loaded copy of a kernel, and groups turn with each GPU.
        const long iteration = ++iterations[name + ' ' + std::to_string(gpu * 100 + copy)];
        const bool is_counted = !groups.empty() && passes_filters(name, iteration) &&
                                !(in_graph && setting("STAND_IN_FAULT") == "no-graphs") &&
                                setting("STAND_IN_FAULT") != "no-counters";
        // Kernels run long after their calls, and so outside any range.
        const long start = 1000000000 * ++dispatches,
                   end = start + tag * (is_counted ? 3000 : 1000);
        const string header = "Correlation_Id,Dispatch_Id,Agent_Id,Thread_Id,Kernel_Name,"
                              "LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count";
        std::ostringstream shared;
        shared << calls << ',' << dispatches << ",\"Agent " << gpu + 1 << "\"," << pid << ",\""
               << name << "\",512,0,8,4,16," << grid << ",256,";
        if (flags.count("--kernel-trace"))
            file("kernel_trace", header + ",Grid_Size_X,Workgroup_Size_X")
                << shared.str() << start << ',' << end << '\n';
        if (flags.count("--pc-sampling-beta-enabled"))
            sample(name, tag);
        if (!is_counted)
            return;
        std::ofstream("counted", std::ios::app) << tag << '\n';
        for (const string &counter : groups[turns[gpu]++ % groups.size()])
            if (is_known(counter))
                file("counter_collection",
                     header + ",Grid_Size,Workgroup_Size,Counter_Name,Counter_Value")
                    << shared.str() << counter << ',' << value(counter, tag) << ',' << start << ','
                    << end << '\n';
    }

    string pid, range, symbols, sampled, samples;
    std::map<string, std::ofstream> files;
    std::map<string, long> iterations;
    std::map<long, size_t> turns;
    long now = 0, range_start = 0, calls = 0, dispatches = 0;
    bool was_in_graph = false;
};

void read_counters() {
    if (flags.count("--extra-counters"))
        read_definitions(contents(flags["--extra-counters"].at(0)));
    if (flags.count("--pmc"))
        groups.push_back(flags["--pmc"]);
    for (const string &path : flags["-i"]) {
        if (release() < 700)
            refuse("this release has no counter groups");
        const string job = contents(path);
        const size_t first = job.find("\"pmc_groups\":[[") + 14;
        for (const string &group : split(job.substr(first, job.find("]]") - first), "[]"))
            if (group != ",")
                groups.push_back(split(group, "\","));
    }
    for (const Words &group : groups)
        check_slots(group);
}

void check_sampling() {
    if (!flags.count("--pc-sampling-beta-enabled"))
        return;
    const string how =
        flags["--pc-sampling-method"].at(0) + " " + flags["--pc-sampling-unit"].at(0);
    const long interval = stol(flags["--pc-sampling-interval"].at(0));
    if (!groups.empty())
        refuse("PC samples do not go with counters");
    if (how != "host_trap time" &&
        (how != "stochastic cycles" || release() < 700 || (interval & (interval - 1))))
        crash("Given PC sampling configuration is not supported on any of the agents");
}

} // namespace

int main(int, char **words) {
    const std::map<int, string> added = {
        {602, "-i -d -o --output-format --kernel-trace --marker-trace --hip-runtime-trace "
              "--memory-copy-trace "},
        {603,
         "--pmc --kernel-include-regex --kernel-iteration-range --kernel-rename --kokkos-trace "},
        {604, "--extra-counters --memory-allocation-trace --collection-period "
              "--collection-period-unit --pc-sampling-beta-enabled --pc-sampling-method "
              "--pc-sampling-unit --pc-sampling-interval "},
        {700, "--version --selected-regions "}};
    string help;
    for (const auto &[since, names] : added)
        help += since <= release() ? names : "";
    if (words[1] == string("--help"))
        return puts(help.c_str()) < 0;
    for (string flag; *++words != string("--");) {
        if (**words != '-')
            flags[flag].push_back(*words);
        else if ((" " + help).find(" " + (flag = *words) + " ") == string::npos)
            refuse("no flag " + flag);
        flags[flag];
    }
    read_counters();
    check_sampling();
    std::ofstream("runs", std::ios::app) << groups.size() << '\n';

    const string log = flags["-d"].at(0) + "/log";
    mkdir(flags["-d"][0].c_str(), 0700);
    setenv("STAND_IN_LOG", log.c_str(), 1);
    setenv("STAND_IN_PARENT", std::to_string(getppid()).c_str(), 1);
    // The real one becomes the program, so this one takes its signals and ends as it does.
    static pid_t program;
    sigset_t ending, before;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigprocmask(SIG_BLOCK, &ending, &before);
    if ((program = fork()) != 0)
        signal(SIGTERM, [](int number) { kill(program, number); });
    sigprocmask(SIG_SETMASK, &before, nullptr);
    if (program == 0)
        _exit(execvp(words[1], words + 1));
    int status = 0;
    wait(&status);
    const int fatal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    const bool is_lost = !std::set{0, SIGINT, SIGQUIT, SIGABRT, SIGTERM}.count(fatal);

    std::map<string, Process> processes;
    std::ifstream lines(log);
    for (string pid, kind; lines >> pid >> kind;) {
        if (is_lost && stol(pid) == program)
            getline(lines, kind);
        else
            processes.try_emplace(pid, pid).first->second.read(kind, lines);
    }
    for (const auto &[pid, process] : processes)
        if (getenv("STAND_IN_AGENTS"))
            std::ofstream(flags["-d"][0] + "/" + pid + "_agent_info.csv")
                << setting("STAND_IN_AGENTS");
    processes.clear();
    if (fatal) {
        signal(fatal, SIG_DFL);
        raise(fatal);
    }
    return WEXITSTATUS(status);
}
