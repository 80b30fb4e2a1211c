/* Name the parts of a program, and say when it is to be recorded.
 *
 * This is gable's header for the interface that AMD's system profiler defines. Link with
 * -lrocprof-sys-user. Without a launcher the functions record nothing.
 * Each returns a rocprofsys_user_error_t, and may be called from any thread.
 */
#ifndef GABLE_ROCPROFSYS_USER_H
#define GABLE_ROCPROFSYS_USER_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Resume and pause the whole process. */
int rocprofsys_user_start_trace(void);
int rocprofsys_user_stop_trace(void);

/* Resume and pause the regions and instrumented functions of this thread. */
int rocprofsys_user_start_thread_trace(void);
int rocprofsys_user_stop_thread_trace(void);

/* Begin and end a region of this thread. */
int rocprofsys_user_push_region(const char *name);
int rocprofsys_user_pop_region(const char *name);
int rocprofsys_user_push_annotated_region(const char *name, rocprofsys_annotation_t *, size_t);
int rocprofsys_user_pop_annotated_region(const char *name, rocprofsys_annotation_t *, size_t);

/* Says that one more piece of work is done. */
int rocprofsys_user_progress(const char *name);
int rocprofsys_user_annotated_progress(const char *name, rocprofsys_annotation_t *, size_t);

/* Changes the callbacks, and gives the earlier ones unless `before` is null. */
int rocprofsys_user_configure(rocprofsys_user_configure_mode_t mode,
                              rocprofsys_user_callbacks_t callbacks,
                              rocprofsys_user_callbacks_t *before);
int rocprofsys_user_get_callbacks(rocprofsys_user_callbacks_t *callbacks);

const char *rocprofsys_user_error_string(int error);

#ifdef __cplusplus
}
#endif

#endif
