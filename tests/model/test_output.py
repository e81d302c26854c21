from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softsensor.formats.codec import pack, unpack
from softsensor.model.ar1 import ResidualAR1
from softsensor.model.kernels import KERNELS
from softsensor.model.predictor import Predictor
from softsensor.model.samples import Samples
from softsensor.model.transform import OutputTransform, inverse_transform
from softsensor.training.classic.design import design
from softsensor.training.matching import match
from softsensor.training.options import TrainOptions
from softsensor.training.plugins import Registry
from softsensor.training.runner import StrategyRunner


@pytest.fixture(scope="module")
def model(column):
    return column.bundle.outputs[0]


@pytest.fixture(scope="module")
def labs(column, model):
    pairs = [(lab.sampled_at, lab.value) for lab in column.labs if lab.output == model.name]
    times, values = np.array(pairs[:60]).T.copy()
    features = match(column.plant.frames, column.bundle.tags, column.bundle.windows, times).features
    return replace(Samples.of(times, features, values), keys=np.arange(1, 61))


def plus(labs, rows, amount):
    values = labs.values.copy()
    values[rows] += amount
    return replace(labs, values=values)


def predicted(model, labs):
    return Predictor([model]).predict(labs.times, labs.x)[0][:, 0]


@settings(max_examples=15)
@given(st.lists(st.integers(0, 60), max_size=8).map(sorted))
def test_the_state_does_not_depend_on_how_labs_are_cut_into_calls(model, labs, cuts):
    labs = plus(plus(labs, [7], 47.0), slice(30, None), 5.0)  # a typo, then a real shift
    stepwise = model
    for rows in np.split(np.arange(60), cuts):
        stepwise = unpack(pack(stepwise.learn(labs[rows]).model))
    whole = model.learn(labs).model
    assert predicted(stepwise, labs) == pytest.approx(predicted(whole, labs), abs=1e-8)
    assert stepwise.usual_error == pytest.approx(whole.usual_error)


def test_learning_leaves_the_earlier_model_as_it_was(model, labs):
    before = pack(model)
    model.learn(labs)
    assert pack(model) == before


def test_outputs_with_layers_of_different_sizes_and_kernels_are_predicted_together():
    x = np.random.default_rng(0).random((300, 3))
    labs, models = Samples.of(np.arange(300.0), x, np.sin(x.sum(axis=1))), []
    for units, kernel in zip((9, 3, 12, 5), KERNELS, strict=True):
        runner = StrategyRunner(
            TrainOptions(recipe="plain", units=units, kernel=kernel), Registry.discover()
        )
        network = design({"y": labs}, runner, np.random.default_rng(0))
        models.append(network.model("y", labs, np.array([x.min(axis=0), x.max(axis=0)])))
    alone = [Predictor([model]).predict(np.zeros(300), x)[0] for model in models]
    assert Predictor(models).predict(np.zeros(300), x)[0] == pytest.approx(np.hstack(alone))


def test_the_predictor_agrees_with_the_members_own_bases(column, labs):
    models = [
        replace(
            each, state=replace(each.state, losses=np.ones(len(each.members)), ar1=ResidualAR1())
        )
        for each in column.bundle.outputs
    ]
    values, *_ = Predictor(models).predict(labs.times, labs.x)
    for model, found in zip(models, values.T, strict=True):
        ages, each = labs.times - model.state.time, []
        for member, weights in zip(model.members, model.state.weights, strict=True):
            faded = weights.mean * np.exp(-np.outer(ages, member.prior.rate))
            transformed = (plain_basis(member, labs.x) * faded).sum(axis=1)
            each.append(
                [inverse_transform(value, member.transform.numbers) for value in transformed]
            )
        assert found == pytest.approx(np.mean(each, axis=0), abs=1e-8)


def test_a_mistyped_lab_is_held_and_changes_no_weight(model, labs):
    result = model.learn(plus(labs, [20], 47.0))
    without = model.learn(labs[np.arange(60) != 20]).model
    assert 21 not in result.keys and len(result.keys) == 59
    assert predicted(result.model, labs) == pytest.approx(predicted(without, labs), abs=1e-3)


def test_labs_that_agree_on_a_shift_are_all_learned(model, labs):
    assert sorted(model.learn(plus(labs, slice(20, None), 5.0)).keys) == list(range(1, 61))


def test_an_upset_that_the_model_foresaw_is_learned_though_it_goes_further(column, model, labs):
    model = replace(model, spiky=True)
    calm = labs[[np.abs(predicted(model, labs) - model.state.centre).argmin()]]
    upset = replace(calm, features=calm.features + 6 * (column.bundle.windows.tag == 0))
    for lab, learned in ((calm, False), (upset, True)):
        lab = replace(lab, values=predicted(model, lab) + 5 * model.deviation)
        assert bool(model.learn(lab).keys) == learned


def test_errors_that_persist_are_corrected_and_independent_ones_are_not():
    persistent = independent = ResidualAR1()
    for step, noise in enumerate(np.random.default_rng(0).normal(size=500)):
        persistent = persistent.after(np.cos(step / 8), 1.0)
        independent = independent.after(noise, 1.0)
    assert 0.5 < persistent.correction / persistent.error < 2
    assert 0 <= independent.correction / independent.error < 0.15


@given(st.integers(0, 100), st.sampled_from([1, -1]), st.floats(-1e3, 1e3))
def test_a_transform_is_undone_exactly_also_far_outside_the_trained_range(seed, sign, value):
    low, high = np.sort(np.random.default_rng(seed).uniform(-3, 3, 2))
    transform = OutputTransform(0.3, 1.2, foot=sign * 2.0, knee=0.5, low=low, high=high)
    assert inverse_transform(
        transform.forward(np.array([value]))[0], transform.numbers
    ) == pytest.approx(value, abs=1e-9)


def plain_basis(member, x):
    low, high, middle = member.limits
    terms = x[:, member.linear].clip(low, high) - middle
    terms = terms if member.mixing is None else terms @ member.mixing
    terms = np.c_[terms, member.layer.basis(x)] if member.layer else terms
    return np.c_[np.tile(terms, 1 + member.drifts), np.ones((len(x), 3))]


def test_the_joint_basis_is_that_of_each_member_in_turn(column):
    model, x = column.bundle.outputs[0], column.bundle.memory[0].x
    each = [plain_basis(member, x) for member in model.members]
    assert model.bank.basis(x) == pytest.approx(np.hstack(each), abs=1e-8)
