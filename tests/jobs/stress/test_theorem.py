from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from support import UNTRACKED, labelled, soft

import mcsx
from mcsx import McsxError
from mcsx.components.registry import build
from mcsx.jobs.stress.densities import BlackBox, from_scores, to_scores

FIXED = ["vote", "sum", "product", "min", "max", "median", "trimmed_mean", "borda"]


@pytest.mark.parametrize("rule", FIXED)
@pytest.mark.parametrize(("members", "classes"), [(2, 2), (5, 3), (100, 10)])
@pytest.mark.parametrize("epsilon", [0.1, 0.01])
def test_every_fixed_rule_is_certified(rule, members, classes, epsilon):
    with np.errstate(over="raise", invalid="raise"):
        found = mcsx.no_panacea(soft(40, members, classes), rule, epsilon, samples=4000 if members == 100 else None)
    assert found.certified
    assert found.radius_proved
    assert found.low > 1 - epsilon


def test_the_paper_s_example(cli):
    cli("experiment=hu_damper2006", UNTRACKED, "out=out")
    result = mcsx.Result.load("out")
    assert round(result.metrics["no_panacea/sigma_train"], 4) == 0.0515
    assert round(result.metrics["no_panacea/sigma_wrong"], 4) == 0.2304
    assert result.metrics["no_panacea/error"] == pytest.approx(0.9333, abs=0.001)
    assert result.metrics["no_panacea/certified"] == 1
    assert "figures/figure1.png" in result.files


def test_the_exact_tail_at_its_limit_is_the_known_one():
    p = build(mcsx.Ensemble, "hu_damper2006").load()
    found = mcsx.no_panacea(p, training_mass="paper", centres=[[-1, -1], [1, 1]], radius=1)
    outside = stats.chi2.sf(1 / found.sigma_wrong**2, 2)
    assert 1 / np.sqrt(stats.chi2.isf(2 * outside, 2)) == pytest.approx(0.387, abs=5e-4)


def test_the_densities_are_the_mixtures_that_they_claim_and_samples_follow_them():
    p = soft(12, 2, 2)
    found = mcsx.no_panacea(p, density=50)
    scores, density = to_scores(p), found.densities[0]
    near = np.mean([stats.multivariate_normal(x, density.sigma_train**2).pdf(scores) for x in scores[p.y == 0]], axis=0)
    far = stats.multivariate_normal(density.ball.centre, density.sigma_wrong**2).pdf(scores)
    values = np.exp(found.log_density(p))
    np.testing.assert_allclose(values[:, 0], 0.05 * near + 0.95 * far, rtol=1e-9)
    assert values[np.arange(12), p.y].min() > 50
    drawn = found.sample(20_000, seed=1)
    assert np.mean(mcsx.combine(drawn, "sum") != drawn.y) == pytest.approx(found.error, abs=0.01)
    offsets = to_scores(drawn)[drawn.y == 0] - density.ball.centre
    assert np.median(np.abs(offsets)) == pytest.approx(
        stats.norm.ppf(0.5 + 0.25 / 0.95) * density.sigma_wrong, rel=0.05
    )


@pytest.mark.parametrize("label", [0, 2])
def test_a_proved_radius_is_tight_for_one_member(label):
    like = soft(10, 1, 3)
    box = BlackBox(build(mcsx.Combiner, "sum"), like)
    centre = box.unanimous_point(label, 4)
    angles = np.linspace(0, 2 * np.pi, 2000)
    circle = box.proved_radius(centre, label) * np.column_stack([np.cos(angles), np.sin(angles)])
    assert (box(centre + 0.999 * circle) == label).all()
    assert (box(centre + 1.001 * circle) != label).any()
    np.testing.assert_allclose(to_scores(from_scores(centre[None], np.zeros(1), like))[0], centre)


@dataclass
class Contrarian(mcsx.Combiner):
    name = "contrarian"

    def predict(self, p):
        return (p.codes[:, 0] + (p.probabilities[:, 1, 0] > 0.3)) % p.n_classes


@dataclass
class Constant(mcsx.Combiner):
    name = "constant"

    def predict(self, p):
        return np.zeros(p.n_rows, dtype=int)


@pytest.mark.parametrize(("rule", "p"), [(Contrarian(), soft()), ("stacking", soft()), ("bks", labelled())])
def test_a_black_box_is_certified_with_a_sampled_radius(rule, p):
    found = mcsx.no_panacea(p, rule)
    assert found.certified
    assert not found.radius_proved


def test_combiners_and_balls_outside_the_theorem_are_refused():
    with pytest.raises(McsxError, match="'constant'.*diverse"):
        mcsx.no_panacea(soft(), Constant())
    with pytest.raises(McsxError, match="features.*No Panacea"):
        mcsx.no_panacea(soft(), type("Local", (Constant,), {"needs": ("features",)})())
    with pytest.raises(McsxError, match=r"\[-1.0, -1.0\].*radius"):
        mcsx.no_panacea(soft(20, 2, 2), centres=[[-1, -1], [1, 1]], radius=3)


def test_too_few_samples_give_no_certificate():
    assert not mcsx.no_panacea(soft(), epsilon=0.01, samples=100).certified
