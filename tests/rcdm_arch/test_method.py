"""The path, the sampler, the timesteps and the network."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rcdm_arch import NRTNet, path
from rcdm_arch.timesteps import MIN_STEP_SIZE, TimestepPredictor, skip_short_steps
from rcdm_core.errors import RCDMError
from tests.support.training import SMALL_NETWORK, make_random_network


@given(st.lists(st.floats(0, 1, width=32), max_size=8))
def test_an_oracle_derivative_recovers_the_clean_image_at_any_timesteps(inner_timesteps):
    clean, noisy = torch.rand(2, 2, 3, 5, 7, dtype=torch.float64)
    timesteps = skip_short_steps(
        torch.tensor([1, *sorted(inner_timesteps, reverse=True), 0], dtype=torch.float64).expand(2, -1)
    )

    def predict_exact_derivative(x, t):
        torch.testing.assert_close(x, path.interpolate_path(clean, noisy, t))
        return path.compute_derivative(clean, noisy)

    torch.testing.assert_close(path.run_sampler(predict_exact_derivative, noisy, timesteps), clean, rtol=0, atol=1e-12)


@given(st.integers(0, 2**31), st.integers(1, 64), st.floats(0, 30), st.floats(0, 1))
def test_timesteps_decrease_from_one_to_zero_for_any_weights(seed, steps, scale, noise):
    torch.manual_seed(seed)
    predictor = TimestepPredictor()
    for weight in predictor.parameters():
        weight.data = scale * torch.randn_like(weight)
    timesteps = predictor(torch.rand(3, 3, 1, 1) + noise * torch.randn(3, 3, 6, 5), steps)
    step_sizes = -timesteps.diff()
    assert timesteps.shape == (3, steps + 1)
    assert (timesteps[:, 0] == 1).all() and (timesteps[:, -1] == 0).all()
    assert ((step_sizes == 0) | (step_sizes >= MIN_STEP_SIZE)).all()


def test_timesteps_start_uniform_and_then_depend_on_the_image():
    images = 0.5 + torch.tensor([0.01, 0.2]).view(2, 1, 1, 1) * torch.randn(2, 3, 16, 16)
    uniform = torch.tensor([1, 0.75, 0.5, 0.25, 0]).expand(2, -1)
    torch.testing.assert_close(NRTNet(**SMALL_NETWORK).compute_timesteps(images), uniform)
    torch.testing.assert_close(make_random_network(times="even").compute_timesteps(images), uniform)
    low_noise, high_noise = make_random_network().compute_timesteps(images)
    assert (low_noise - high_noise).abs().max() > 1e-3


def test_a_short_step_does_not_call_the_network():
    calls = []

    def count_calls(x, t):
        calls.append(len(x))
        return torch.ones_like(x)

    timesteps = skip_short_steps(torch.tensor([[1, 0.999, 0.5, 0.001, 0], [1, 0.998, 0.002, 0.001, 0]]))
    assert path.run_sampler(count_calls, torch.ones(2, 3, 2, 2), timesteps).abs().max() < 1e-6
    assert calls == [2, 2]


@pytest.mark.parametrize("log_exponents", [(20.0, -20.0), (-20.0, 20.0)], ids=["all at the end", "all at the start"])
def test_skipped_steps_are_restored_if_they_lower_the_loss(log_exponents):
    predictor, noisy = TimestepPredictor(), torch.rand(2, 3, 8, 8)
    predictor.exponents.bias.data = torch.tensor(log_exponents)
    assert (predictor(noisy, 4).diff() != 0).sum(1).tolist() == [1, 1]
    optimizer = torch.optim.Adam(predictor.parameters(), 0.03)
    for _ in range(150):  # x' = x has the solution x₁ / e, which more steps follow better
        optimizer.zero_grad()
        (path.run_sampler(lambda x, _: x, noisy, predictor(noisy, 4)) - noisy / torch.e).abs().mean().backward()
        optimizer.step()
    timesteps = predictor(noisy, 4)
    assert (timesteps.diff() < 0).all()
    assert ((1 + timesteps.diff()).prod(1) > (2 / 3) ** 3).all()  # nearer than any three steps can come


def test_a_skipped_step_that_raises_the_loss_gets_no_gradient():
    predictor, noisy = TimestepPredictor(), torch.rand(2, 3, 8, 8)
    predictor.exponents.bias.data = torch.tensor([20.0, -20.0])
    path.run_sampler(lambda x, _: x, noisy, predictor(noisy, 4)).mean().backward()  # one step is best at reaching 0
    assert not predictor.exponents.bias.grad.any()


def test_the_backbone_receives_only_x_t_and_t():
    network, noisy, calls = make_random_network(steps=3), torch.rand(1, 3, 8, 8), []
    network.backbone.register_forward_hook(
        lambda _, args, kwargs, out: calls.append((args, kwargs, out)), with_kwargs=True
    )
    network(noisy)
    assert [(len(args), kwargs) for args, kwargs, _ in calls] == [(2, {})] * 3
    for (x, t), _, out in calls[1:]:
        assert not torch.allclose(x, noisy)
        assert torch.equal(out, make_random_network()(x, t))  # a network that never received `noisy` agrees


def test_gradients_reach_the_timesteps_through_every_step():
    network, noisy = make_random_network(steps=4), torch.rand(2, 3, 16, 16)
    timesteps = network.compute_timesteps(noisy)
    timesteps.retain_grad()
    path.run_sampler(network.predict_derivative, noisy, timesteps).square().mean().backward()
    assert (timesteps.grad[:, 1:-1] != 0).all()
    assert all(weight.grad.abs().sum() > 0 for weight in network.parameters())


def test_activation_checkpointing_changes_no_gradient():
    noisy, gradients = torch.rand(2, 3, 16, 16), []
    for is_enabled in (False, True):
        network = make_random_network()
        network.activation_checkpointing = is_enabled
        network(noisy).square().mean().backward()
        gradients.append([weight.grad for weight in network.parameters()])
    torch.testing.assert_close(*gradients)


def test_a_result_does_not_depend_on_its_batch():
    network = make_random_network().eval()
    network.time_predictor.exponents.weight.data *= 40  # so that images skip different steps
    images = 0.5 + torch.tensor([0.0, 0.03, 0.3]).view(3, 1, 1, 1) * torch.randn(3, 3, 20, 12)
    torch.testing.assert_close(network(images), torch.cat([network(image[None]) for image in images]))


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 7))
def test_any_size_at_any_steps(height, width, steps):
    result = make_random_network(steps=steps)(torch.rand(1, 3, height, width))
    assert result.shape == (1, 3, height, width) and result.isfinite().all()


def test_only_the_additive_head_changes_a_constant_image():
    constant, network = torch.tensor([0.2, 0.5, 1.0]).view(1, 3, 1, 1).expand(1, 3, 21, 30), make_random_network()
    assert (network(constant) - constant).abs().max() > 1e-3
    network.load_state_dict({key: value for key, value in network.state_dict().items() if "additive" not in key})
    torch.testing.assert_close(network(constant), constant)


def test_presets_grow_and_base_is_about_restormers_size():
    with torch.device("meta"):
        tiny, small, base = (sum(w.numel() for w in NRTNet(name).parameters()) for name in ("tiny", "small", "base"))
    assert tiny < small < 15e6 <= base <= 30e6


@pytest.mark.parametrize(
    "settings", [{"preset": "huge"}, {"steps": 0}, {"times": "x"}, {"widths": [8], "blocks": [1, 1]}]
)
def test_invalid_settings_are_named(settings):
    with pytest.raises(RCDMError, match=next(iter(settings))):
        NRTNet(**settings)
