"""
The attributes that each op of another producer may have. Its importer obeys each one, unless it
cannot change a result. An op that has any other is left, so nothing is ignored by accident.
"""

from xdsl.ir import Operation

from quantdialect.support.diagnostics import op_name

_TF_DEVICE_AND_TYPES = (
    "device dtype out_type N T U Ta Tb Tin Tout Tidx Tdim Index Tperm Tshape Tpaddings Tcrops "
    "Tblock_shape TI SrcT DstT Tparams Tindices Taxis Tlen Tmultiples index_type output_type"
)
"""The types repeat those of the operands and results."""

_TF = {
    "Const": "value",
    "FakeQuantWithMinMaxArgs": "min max num_bits narrow_range",
    "FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel": "num_bits narrow_range",
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV4": (
        "signed_input range_given narrow_range axis num_bits round_mode"
    ),
    "QuantizeAndDequantizeV3": "signed_input range_given narrow_range axis",
    "Conv2D Conv2DBackpropInput": (
        "strides dilations padding explicit_paddings data_format use_cudnn_on_gpu"
    ),
    "DepthwiseConv2dNative": "strides dilations padding explicit_paddings data_format",
    "MatMul": "transpose_a transpose_b grad_a grad_b",
    "BatchMatMul BatchMatMulV2 BatchMatMulV3": "adj_x adj_y grad_x grad_y",
    "BiasAdd": "data_format",
    "MaxPool": "ksize strides padding explicit_paddings data_format",
    "AvgPool": "ksize strides padding data_format",
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": (
        "epsilon is_training data_format exponential_avg_factor"
    ),
    "LeakyRelu": "alpha",
    "Mean Sum Max Min Prod": "keep_dims",
    "Squeeze": "squeeze_dims",
    "StridedSlice": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
    "Pack OneHot": "axis",
    "Unpack": "axis num",
    "Split SplitV": "num_split",
    "GatherV2": "batch_dims",
    "ResizeBilinear ResizeNearestNeighbor": "align_corners half_pixel_centers",
    "Cast": "Truncate",
    "Equal NotEqual": "incompatible_shape_error",
    "Einsum": "equation",
    "PartitionedCall StatefulPartitionedCall": "f config config_proto executor_type",
}

_TFL = {
    "quantize": "qtype volatile",
    "pseudo_qconst": "qtype value",
    "pseudo_const": "value",
}

_QUANT_FORK = {"qcast": "volatile", "stats": "layerStats axisStats axis"}

_CONVOLUTION = (
    "dimension_numbers window_strides lhs_dilation rhs_dilation window_reversal "
    "feature_group_count batch_group_count precision_config"
)
_STABLEHLO = {
    "constant": "value",
    "iota dynamic_iota": "iota_dimension",
    "cbrt cosine exponential exponential_minus_one log log_plus_one logistic rsqrt sine sqrt tan "
    "tanh": "result_accuracy",
    "compare": "comparison_direction compare_type",
    "reduce_precision": "exponent_bits mantissa_bits",
    "convolution": f"{_CONVOLUTION} padding",
    "dynamic_conv": _CONVOLUTION,
    "dot": "precision_config",
    "dot_general": "dot_dimension_numbers precision_config algorithm",
    "einsum unary_einsum": "einsum_config",
    "batch_norm_grad batch_norm_inference batch_norm_training": "epsilon feature_index",
    "reduce map reverse": "dimensions",
    "reduce_window": "window_dimensions window_strides base_dilations window_dilations padding",
    "select_and_scatter": "window_dimensions window_strides padding",
    "broadcast": "broadcast_sizes",
    "broadcast_in_dim": "broadcast_dimensions",
    "dynamic_broadcast_in_dim": (
        "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"
    ),
    "concatenate get_dimension_size set_dimension_size": "dimension",
    "slice": "start_indices limit_indices strides",
    "dynamic_slice": "slice_sizes",
    "pad": "edge_padding_low edge_padding_high interior_padding",
    "transpose": "permutation",
    "gather": "dimension_numbers slice_sizes indices_are_sorted",
    "dynamic_gather": "dimension_numbers indices_are_sorted",
    "torch_index_select": "dim batch_dims",
    "scatter": "scatter_dimension_numbers indices_are_sorted unique_indices",
    "sort": "dimension is_stable",
    "fft": "fft_type fft_length",
    "get_tuple_element": "index",
    "composite": "name composite_attributes decomposition version",
    "custom_call": (
        "call_target_name has_side_effect backend_config api_version called_computations "
        "operand_layouts result_layouts output_operand_aliases"
    ),
}

_CHLO_BROADCASTS = (
    "add and atan2 complex divide maximum minimum multiply next_after or polygamma power remainder "
    "shift_left shift_right_arithmetic shift_right_logical subtract xor zeta"
)
_CHLO = {
    "constant constant_like": "value",
    "broadcast_compare": "broadcast_dimensions comparison_direction compare_type",
    "top_k": "k is_stable",
    **{f"broadcast_{name}": "broadcast_dimensions" for name in _CHLO_BROADCASTS.split()},
}

_DIALECTS = {
    "tf": _TF,
    "tfl": _TFL,
    "quantization quantfork": _QUANT_FORK,
    "stablehlo mhlo": _STABLEHLO,
    "chlo": _CHLO,
}
_KNOWN = {
    f"{dialect}.{op}": names.split()
    for dialects, table in _DIALECTS.items()
    for dialect in dialects.split()
    for ops, names in table.items()
    for op in ops.split()
}


def unknown_attribute(op: Operation) -> str | None:
    """The reason to leave an op with an attribute that its definition here lacks."""
    known = _KNOWN.get(op_name(op), [])
    if op_name(op).startswith("tf."):
        known = [*known, *_TF_DEVICE_AND_TYPES.split()]
    for name in op.properties | op.attributes:
        # By MLIR's convention and by TensorFlow's, these are notes of other tools.
        is_note = "." in name or name.startswith("_") or name == "op_name__"
        if not is_note and name not in known:
            return f"its attribute '{name}' is unknown, and may change what it means"
    return None
