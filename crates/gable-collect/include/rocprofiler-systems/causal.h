/* Progress points, by which causal experiments measure a program's speed. Define
 * ROCPROFSYS_CAUSAL_ENABLED as 0 to compile them away.
 */
#ifndef GABLE_ROCPROFSYS_CAUSAL_H
#define GABLE_ROCPROFSYS_CAUSAL_H

#if defined(ROCPROFSYS_CAUSAL_ENABLED) && !ROCPROFSYS_CAUSAL_ENABLED
#define GABLE_ROCPROFSYS_CALL(function, name)
#else
#include "user.h"
#define GABLE_ROCPROFSYS_CALL(function, name) rocprofsys_user_##function(name);
#endif

#define GABLE_ROCPROFSYS_QUOTE(number) #number
#define GABLE_ROCPROFSYS_AT(line) __FILE__ ":" GABLE_ROCPROFSYS_QUOTE(line)

/* A piece of work is done. Without a name, the point goes by its file and line. */
#define ROCPROFSYS_CAUSAL_PROGRESS_NAMED(name) GABLE_ROCPROFSYS_CALL(progress, name)
#define ROCPROFSYS_CAUSAL_PROGRESS ROCPROFSYS_CAUSAL_PROGRESS_NAMED(GABLE_ROCPROFSYS_AT(__LINE__))

/* A piece of work begins, and ends. */
#define ROCPROFSYS_CAUSAL_BEGIN(name) GABLE_ROCPROFSYS_CALL(push_region, name)
#define ROCPROFSYS_CAUSAL_END(name) GABLE_ROCPROFSYS_CALL(pop_region, name)

#endif
