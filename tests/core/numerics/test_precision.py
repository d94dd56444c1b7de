import jax
import jax.numpy as jnp
import numpy as np

from jaxnbda import runtime
from jaxnbda.core.numerics.precision import BorderedMatrix


def test_bordered_inverse_and_its_tangents_match_dense_algebra():
    rng = np.random.default_rng(0)
    selector = np.vstack([np.eye(7)[[1, 2]], np.zeros(7)])
    # Each row indicates one level outside the border and one inside it.
    indicators = np.eye(7)[rng.choice([0, 3, 4, 5, 6], 30)] + selector[rng.integers(2, size=30)]
    information = indicators.T @ (rng.random((30, 1)) * indicators)
    sd, sd_tangent, vector = rng.random((3, 7))

    def compute_precision(sd):
        return BorderedMatrix(np.diag(information), selector @ information, selector).to_precision(sd)

    def summarise_inverse(inverse, log_determinant):
        return jnp.hstack([inverse.multiply_vector(vector), inverse.get_diagonal(), log_determinant])

    def compute_with_tangents(sd):
        precision, tangent = jax.jvp(compute_precision, (sd,), (sd_tangent,))
        inverse, log_determinant = precision.compute_inverse()
        return jax.jvp(summarise_inverse, (inverse, log_determinant), inverse.compute_tangents(tangent))

    def compute_expected(sd):
        precision = np.eye(7) + np.outer(sd, sd) * information
        inverse = np.linalg.inv(precision)
        return np.hstack([inverse @ vector, np.diag(inverse), np.linalg.slogdet(precision)[1]])

    values, tangents = runtime.CompiledKernel(compute_with_tangents)(sd)
    expected_tangents = (compute_expected(sd + 1e-6 * sd_tangent) - compute_expected(sd - 1e-6 * sd_tangent)) / 2e-6
    np.testing.assert_allclose(values, compute_expected(sd), rtol=1e-12)
    np.testing.assert_allclose(tangents, expected_tangents, atol=1e-7)
