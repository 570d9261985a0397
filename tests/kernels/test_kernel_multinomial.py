"""Multinomial beyond its conformance cases: its seed, and weights that are not finite."""

import numpy as np
from session_models import parse

from opgap import runtime
from opgap.kernels import device, run


def draws(logits, **attributes):
    return run("Multinomial", device.upload(np.float32(logits)), opset=22, sample_size=64, **attributes).get().tolist()


def test_a_seed_repeats_the_draws(xp):
    even = np.zeros((1, 40))
    assert draws(even, seed=1.5) == draws(even, seed=1.5) != draws(even, seed=1.25)
    assert draws(even) != draws(even)


def test_a_seeded_session_repeats_a_sequence_of_different_draws(anywhere):
    model = parse("g (float[1, 40] x) => (int32[1, 64] y) { y = Multinomial <sample_size = 64, seed = 7.0> (x) }")
    first, second = (
        [session.run(None, {"x": np.zeros((1, 40), np.float32)})[0].tolist() for _ in range(2)]
        for session in (runtime.session(model), runtime.session(model))
    )
    assert first == second
    assert first[0] != first[1]


def test_any_weights_give_a_class(either_index):
    logits = np.array([[np.nan], [0], [-3e38], [np.nan], [-np.inf]]).repeat(300, 1)
    logits[:3, 290] = -5, np.inf, 3e38
    drawn = np.array(draws(logits))
    assert (drawn[:3] == 290).all()
    assert ((drawn >= 0) & (drawn < 300)).all()
