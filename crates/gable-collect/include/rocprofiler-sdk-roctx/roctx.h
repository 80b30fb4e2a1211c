/* ROCTx: name the parts of a program, so that they appear in its trace.
 *
 * This is gable's header for the interface that ROCm defines. Link with
 * -lrocprofiler-sdk-roctx. Outside `gable trace` the functions record nothing.
 * Every function copies its string, and may be called from any thread.
 */
#ifndef GABLE_ROCTX_H
#define GABLE_ROCTX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t roctx_range_id_t;
typedef uint64_t roctx_thread_id_t;

struct hsa_agent_s;
struct ihipStream_t;

/* Marks an instant. */
void roctxMarkA(const char *message);
#define roctxMark(message) roctxMarkA(message)

/* Begins a range inside this thread's open ones. Returns its depth, from 0. */
int roctxRangePushA(const char *message);
#define roctxRangePush(message) roctxRangePushA(message)

/* Ends this thread's innermost range. Returns its depth, or a negative number if none is open. */
int roctxRangePop(void);

/* Begins a range that may overlap others, and that any thread may stop. */
roctx_range_id_t roctxRangeStartA(const char *message);
#define roctxRangeStart(message) roctxRangeStartA(message)

void roctxRangeStop(roctx_range_id_t id);

/* Pause and resume recording in the whole process, whatever `thread` is. Both return 0. */
int roctxProfilerPause(roctx_thread_id_t thread);
int roctxProfilerResume(roctx_thread_id_t thread);

/* Stores the calling thread's id. Returns 0 on success. */
int roctxGetThreadId(roctx_thread_id_t *thread);

/* Names the calling thread in the trace. Returns 0. */
int roctxNameOsThread(const char *name);

/* These name objects of ROCm. gable's library accepts them, records nothing and returns 0. */
int roctxNameHsaAgent(const char *name, const struct hsa_agent_s *agent);
int roctxNameHipDevice(const char *name, int device);
int roctxNameHipStream(const char *name, const struct ihipStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
