"""Graphs in the manner of tf2onnx, graphs with branches, and graphs that ask for too much."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from porting import XS, applied, close

from lstm_jax.interop import from_onnx
from lstm_jax.models import Dense, LayerNorm, Scale

END = 2**31 - 1


class Builder:
    """`builder.Add(a, b)` adds a node, stores any input that is no name, and returns its output."""

    def __init__(self):
        self.nodes, self.stored, self.inputs = [], [], {"x": (1, ["batch", "time", 3])}
        self.random, self.count = np.random.default_rng(0), itertools.count()

    def __getattr__(self, op):
        def add(*inputs, **settings):
            name = f"{op}{next(self.count)}"
            self.nodes.append(
                helper.make_node(op, map(self.named, inputs), [name], name, **settings)
            )
            return name

        return add

    def named(self, value):
        if isinstance(value, str):
            return value
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.stored.append(numpy_helper.from_array(array, f"stored{next(self.count)}"))
        return self.stored[-1].name

    def weight(self, *shape):
        return self.random.normal(0, 0.6, shape).astype("f4")

    def node(self, xs, *more, count=1, **settings):
        weights = (self.weight(count, *shape) for shape in ((16, 3), (16, 4), (32,)))
        settings |= {"direction": "bidirectional"} if count == 2 else {}
        return self.LSTM(xs, *weights, *more, hidden_size=4, **settings)

    def lstm(self, *more, before=lambda xs: xs, after=lambda ys: ys):
        ys = self.node(before(self.Transpose("x", perm=[1, 0, 2])), *more)
        return self.Transpose(after(self.Squeeze(ys, [1])), perm=[1, 0, 2])

    def flipped(self, xs):
        return self.Slice(xs, [-1], [-END], [0], [-1])

    def branch(self, function):
        outer, self.nodes = self.nodes, []
        result = helper.make_tensor_value_info(function(), 1, None)
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, "branch", [], [result])

    def choice(self, condition, then, otherwise):
        return self.If(condition, then_branch=self.branch(then), else_branch=self.branch(otherwise))

    def model(self, output):
        inputs = [helper.make_tensor_value_info(name, *own) for name, own in self.inputs.items()]
        outputs = [helper.make_tensor_value_info(output, 1, None)]
        graph = helper.make_graph(self.nodes, "built", inputs, outputs, self.stored)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def built(function):
    builder = Builder()
    return builder.model(function(builder))


def bidirectional(b):
    return b.Concat(b.lstm(), b.lstm(before=b.flipped, after=b.flipped), axis=-1)


def bidirectional_last(b):
    both = (b.Gather(b.lstm(before=before), -1, axis=1) for before in (b.Identity, b.flipped))
    return b.Gemm(b.Concat(*both, axis=1), b.weight(2, 8), b.weight(2), transB=1, alpha=0.5)


def keras_norms(b):
    ys = b.Add(b.Mul(b.Sub(b.lstm(), b.weight(4)), b.weight(4)), b.weight(4))
    mean = b.ReduceMean(ys, axes=[2])
    centred = b.Sub(ys, mean)
    deviation = b.Sqrt(b.Add(b.ReduceMean(b.Mul(centred, centred), axes=[2]), 1e-3))
    factor = b.Mul(b.Reciprocal(deviation), b.weight(4))
    ys = b.Add(b.Mul(ys, factor), b.Sub(b.weight(4), b.Mul(mean, factor)))
    shape = b.Concat(b.Slice(b.Shape(ys), [0], [2]), [2], axis=0)
    return b.Add(b.Reshape(b.MatMul(b.Reshape(ys, [-1, 4]), b.weight(4, 2)), shape), b.weight(2))


def steps(b):
    return b.Gather(b.Shape("x"), 1)


def full_lengths(b):
    return b.lstm(b.Cast(b.Expand(steps(b), b.Slice(b.Shape("x"), [0], [1])), to=6))


def by_flag(b):
    b.inputs["flag"] = (9, [])
    return b.choice("flag", b.lstm, b.lstm)


CHAINS = {
    "bidirectional": bidirectional,
    "bidirectional last": bidirectional_last,
    "norms": keras_norms,
    "full lengths": full_lengths,
    "stored choice": lambda b: b.choice(False, b.lstm, lambda: b.Relu(b.lstm())),
    "guard": lambda b: b.choice(b.Equal(steps(b), 0), lambda: b.Identity(b.weight(1)), b.lstm),
    "softmax": lambda b: b.Div(e := b.Exp(b.lstm()), b.ReduceSum(e, [-1])),
    "relu6": lambda b: b.Min(b.Relu(b.Mul(b.lstm(), 30.0)), 6.0),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_comes_in_whole(name):
    graph = built(CHAINS[name])
    (theirs,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"x": XS})
    model, params = from_onnx(graph)
    outputs = "all" if theirs.ndim == 3 else "last"
    close(model.apply(params, XS, outputs=outputs, backend="scan")[1], theirs)
    if name == "norms":
        assert (*model.layers[1:], model.head) == (Scale(), LayerNorm(1e-3), Dense(2))


REFUSED = {
    "backward": (lambda b: b.lstm(before=b.flipped), "in reverse"),
    "stored lengths": (lambda b: b.lstm(np.int32([7, 7, 7])), "sequence_lens"),
    "sum over time": (lambda b: b.ReduceSum(b.node("x", count=2, layout=1), [1]), "pools steps"),
    "flag": (by_flag, "an input chooses"),
    "size": (lambda b: b.choice(b.Greater(steps(b), 99), b.lstm, b.lstm), "a size chooses"),
    "rounding": (lambda b: b.Cast(b.Cast(b.lstm(), to=6), to=1), "it rounds"),
    "huge": (lambda b: b.Add(b.lstm(), b.ConstantOfShape([10**5] * 3)), "the limit is"),
    "long": (lambda b: [b.Relu("x") for _ in range(10_001)][-1], "limit of 10,000 nodes"),
    "no cell": (lambda b: b.Relu("x"), "no LSTM, GRU or RNN"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_no_chain_is_named(name):
    function, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        from_onnx(built(function))


@pytest.mark.parametrize("name", ["backward", "stored lengths"])
def test_a_prefix_does_not_hide_how_a_node_reads(name):
    function, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        from_onnx(built(function), "")


def test_a_prefix_picks_a_branch():
    graph = built(by_flag)
    name = graph.graph.node[-1].attribute[0].g.node[1].name
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    theirs = session.run(None, {"x": XS, "flag": np.array(False)})
    close(applied(*from_onnx(graph, name))[1], theirs)


@pytest.mark.parametrize(("axis", "merge"), [(1, "concatenate"), (2, "sum")])
def test_only_a_sum_of_directions_merges_them(axis, merge):
    graph = built(lambda b: b.ReduceSum(b.node("x", count=2, layout=1), [axis]))
    assert from_onnx(graph, "")[0].layers[0].merge == merge


def test_only_the_file_named_after_the_model_is_read(tmp_path):
    path, options = tmp_path / "m.onnx", {"save_as_external_data": True, "size_threshold": 99}
    onnx.save(built(Builder.lstm), path, location="m.onnx.data", **options)
    close(from_onnx(path)[1], from_onnx(built(Builder.lstm))[1])
    onnx.save(built(Builder.lstm), path, location="other", **options)
    for source in (path, onnx.load(path, load_external_data=False)):
        with pytest.raises(ValueError, match="in another file, 'other'"):
            from_onnx(source)
