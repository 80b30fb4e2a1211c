/* The types of user.h. */
#ifndef GABLE_ROCPROFSYS_TYPES_H
#define GABLE_ROCPROFSYS_TYPES_H

#include <stddef.h>

#include "categories.h"

typedef int (*rocprofsys_trace_func_t)(void);
typedef int (*rocprofsys_region_func_t)(const char *);
typedef int (*rocprofsys_annotated_region_func_t)(const char *, rocprofsys_annotation_t *, size_t);

/* What each function of user.h calls. A program may put its own in their place. */
typedef struct rocprofsys_user_callbacks {
    rocprofsys_trace_func_t start_trace, stop_trace, start_thread_trace, stop_thread_trace;
    rocprofsys_region_func_t push_region, pop_region, progress;
    rocprofsys_annotated_region_func_t push_annotated_region, pop_annotated_region,
        annotated_progress;
} rocprofsys_user_callbacks_t;

#define ROCPROFSYS_USER_CALLBACKS_INIT {0, 0, 0, 0, 0, 0, 0, 0, 0, 0}

typedef enum ROCPROFSYS_USER_CONFIGURE_MODE {
    ROCPROFSYS_USER_UNION_CONFIG,     /* Takes the callbacks that are not null. */
    ROCPROFSYS_USER_REPLACE_CONFIG,   /* Takes them all. */
    ROCPROFSYS_USER_INTERSECT_CONFIG, /* Keeps those that are the same, and clears the others. */
    ROCPROFSYS_USER_CONFIGURE_MODE_LAST
} rocprofsys_user_configure_mode_t;

typedef enum ROCPROFSYS_USER_ERROR {
    ROCPROFSYS_USER_SUCCESS,
    ROCPROFSYS_USER_ERROR_NO_BINDING,
    ROCPROFSYS_USER_ERROR_BAD_VALUE,
    ROCPROFSYS_USER_ERROR_INVALID_CATEGORY,
    ROCPROFSYS_USER_ERROR_INTERNAL,
    ROCPROFSYS_USER_ERROR_LAST
} rocprofsys_user_error_t;

#endif
