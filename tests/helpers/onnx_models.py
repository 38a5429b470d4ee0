"""Models from ONNX's text syntax, and their comparison with ONNX Runtime."""

import numpy as np

import tilery
from helpers.optional import optional_package

onnx, onnxruntime = optional_package("onnx"), optional_package("onnxruntime")
rng = np.random.default_rng(0)


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def model_of(text, opset=18, **weights):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>\nmodel {text}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items()
    )
    return model


def answers_of_onnx_runtime(model, arguments):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), arguments)})


def assert_matches(model, *calls, build=tilery.interpret, atol=1e-5):
    """One program answers each list of arguments as ONNX Runtime does."""
    main = build(model).main
    for arguments in calls:
        expected, got = answers_of_onnx_runtime(model, arguments), main(*arguments)
        for ours, theirs in zip(got if len(expected) > 1 else [got], expected, strict=True):
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=1e-4, atol=atol)
