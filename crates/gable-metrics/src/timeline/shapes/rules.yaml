# The FLOPs and the least bytes of a call of each operator, as formulas of its arguments.
#
# Of the tensor at place N: aN.size (elements), aN.bytes, aN.width (of an element), aN.rank, the sizes aN.0,
# aN.1 and so on, and from the end aN.last and aN.last2. Of a list of numbers: sN.0 and so on.
# Of all tensors together: input_bytes, and broadcast_size.
#
# `typed_by` is the tensor whose type chooses the roof. `rows` are the lengths of the rows that the matrix
# units load. `done` is the share of the FLOPs that a kernel cannot skip. A call inside another that has a
# rule belongs to the outer one. gable's own traces have no lists of numbers, and give the names that `let`
# binds instead.

- operators: [mm, bmm, _int_mm, _scaled_mm]
  is_matrix: true
  flops: 2 * a0.size * a1.last
  bytes: a0.bytes + a1.bytes + a0.size / a0.last * a1.last * a0.width
  rows: [a0.last, a1.last]
- operators: [addmm, addmm_, baddbmm, baddbmm_, _addmm_activation]
  is_matrix: true
  typed_by: 1
  flops: 2 * a1.size * a2.last
  bytes: input_bytes + a1.size / a1.last * a2.last * a1.width
  rows: [a1.last, a2.last]

- operators: [convolution, _convolution]
  is_matrix: true
  let:
    - [x, (a0.2 - 1) * s3.0 - 2 * s4.0 + s5.0 * (a1.2 - 1) + s7.0 + 1 if s6.0 else floor((a0.2 + 2 * s4.0 - s5.0 * (a1.2 - 1) - 1) / s3.0) + 1]
    - [y, 1 if a0.rank < 4 else (a0.3 - 1) * s3.1 - 2 * s4.1 + s5.1 * (a1.3 - 1) + s7.1 + 1 if s6.0 else floor((a0.3 + 2 * s4.1 - s5.1 * (a1.3 - 1) - 1) / s3.1) + 1]
    - [z, 1 if a0.rank < 5 else (a0.4 - 1) * s3.2 - 2 * s4.2 + s5.2 * (a1.4 - 1) + s7.2 + 1 if s6.0 else floor((a0.4 + 2 * s4.2 - s5.2 * (a1.4 - 1) - 1) / s3.2) + 1]
    - [positions, a0.size / a0.1 if s6.0 else a0.0 * x * y * z]
    - [outputs, a0.0 * (a1.1 * s8.0 if s6.0 else a1.0) * x * y * z]
  flops: 2 * a1.size * positions
  bytes: input_bytes + outputs * a0.width
  rows: [a1.0, a0.1]
- operators: [convolution_backward]
  is_matrix: true
  let:
    - [positions, a1.size / a1.1 if s7.0 else a0.size / a0.1]
    - [gradients, s10.0 + s10.1]
  flops: gradients * 2 * a2.size * positions
  bytes: a0.bytes + gradients * (a1.bytes + a2.bytes)
  rows: [a2.0, a1.1]

# The scores, and their product with the values. The backward pass makes the scores again, and four gradients.
- operators: [_scaled_dot_product_flash_attention, _scaled_dot_product_flash_attention_for_cpu]
  is_matrix: true
  flops: &attention 2 * a0.size / a0.last * a1.last2 * (a0.last + a2.last)
  bytes: &attention_bytes input_bytes + a0.bytes / a0.last * a2.last
  let: [[scored, 0.5 if s4.0 else 1]]
  done: scored
- operators: [_scaled_dot_product_efficient_attention, _scaled_dot_product_cudnn_attention]
  is_matrix: true
  flops: *attention
  bytes: *attention_bytes
  let: [[scored, 0.5 if s6.0 else 1]]
  done: scored
- operators: [_scaled_dot_product_flash_attention_for_cpu_backward]
  is_matrix: true
  flops: &gradient 2 * a1.size / a1.last * a2.last2 * (3 * a1.last + 2 * a3.last)
  bytes: &gradient_bytes input_bytes + a1.bytes + a2.bytes + a3.bytes
  let: [[scored, 0.5 if s7.0 else 1]]
  done: scored
- operators: [_scaled_dot_product_flash_attention_backward, _scaled_dot_product_efficient_attention_backward]
  is_matrix: true
  flops: *gradient
  bytes: *gradient_bytes
  let: [[scored, 0.5 if s11.0 else 1]]
  done: scored
- operators: [_scaled_dot_product_cudnn_attention_backward]
  is_matrix: true
  flops: *gradient
  bytes: *gradient_bytes
  let: [[scored, 0.5 if s14.0 else 1]]
  done: scored

# From here on the FLOPs are nominal, and the bytes decide.
- operators: [native_layer_norm, native_group_norm, native_batch_norm, cudnn_batch_norm, miopen_batch_norm,
    _fused_rms_norm, _softmax, _log_softmax]
  flops: 5 * a0.size
  bytes: input_bytes + a0.bytes
- operators: [native_layer_norm_backward, native_group_norm_backward, native_batch_norm_backward,
    cudnn_batch_norm_backward, miopen_batch_norm_backward, _fused_rms_norm_backward, _softmax_backward_data,
    _log_softmax_backward_data]
  flops: 8 * a0.size
  bytes: input_bytes + a0.bytes
- operators: [sum, mean, amax, amin, argmax, argmin, linalg_vector_norm]
  flops: a0.size
  bytes: a0.bytes
- operators: [add, add_, sub, sub_, mul, mul_, div, div_, neg, abs, exp, log, sqrt, rsqrt, reciprocal, pow, sin, cos,
    tanh, sigmoid, gelu, silu, clamp, clamp_, clamp_min, clamp_min_, addcmul_, addcdiv_, lerp_, threshold_backward,
    gelu_backward, silu_backward, tanh_backward, sigmoid_backward]
  flops: broadcast_size
  bytes: input_bytes + broadcast_size * a0.width
