// What gable-runtime/src/torch/abi.rs assumes of PyTorch. Compile it with -fno-access-control.
#include <ATen/record_function.h>
#include <torch/version.h>

#include <cstddef>

using Record = at::RecordFunction;
using Callback = at::RecordFunctionCallback;
using Tensor = c10::TensorImpl;
using Tag = c10::IValue::Tag;

constexpr size_t shift = _GLIBCXX_USE_CXX11_ABI ? 0 : 24;
constexpr size_t sizes = TORCH_VERSION_MINOR < 13 ? 64 : 56;

static_assert(sizeof(Callback) == 40 && offsetof(Callback, scopes_) == 24);
static_assert(offsetof(Callback, needs_inputs_) == 34);
static_assert(int(at::RecordScope::BACKWARD_FUNCTION) == 1);
static_assert(int(at::RecordScope::USER_SCOPE) == 7);
static_assert(offsetof(Record, step_callbacks_.thread_id_) == 88);
static_assert(offsetof(Record, step_callbacks_.scope_) == 96);
static_assert(offsetof(Record, sequence_nr_) == 200 - shift);
static_assert(offsetof(Record, inputs_) == 208 - shift);
static_assert(offsetof(Record, fwd_thread_id_) == 304 - shift);
static_assert(sizeof(c10::IValue) == 16 && offsetof(c10::IValue, tag) == 8);
static_assert(int(Tag::Tensor) == 1 && int(Tag::Double) == 3 && int(Tag::Int) == 5);
static_assert(int(Tag::Bool) == int(Tag::GenericList) - 4);
static_assert(int(Tag::GenericList) == (TORCH_VERSION_MINOR < 9 ? 13 : 14));
static_assert(offsetof(c10::detail::ListImpl, list) == 16);
static_assert(offsetof(Tensor, sizes_and_strides_) == sizes);
static_assert(offsetof(Tensor, data_type_) == sizes + 104);
static_assert(offsetof(Tensor, key_set_) == sizes + 112);
