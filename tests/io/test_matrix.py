"""Square matrices of edge weights."""

from jaxnbda import Diffusion
from tests.support.tables import read_weights


def test_matrix_with_one_empty_triangle_is_symmetric(write_file):
    assert read_weights(write_file("net.csv", "id,a,b,c\na,,,\nb,1,,\nc,0,3,\n")) == [[0, 1, 0], [1, 0, 3], [0, 3, 0]]
    assert "symmetric" in Diffusion(None, "net.csv").describe()
    zeros = Diffusion(None, write_file("zeros.csv", "id,a,b,c\na,0,0,0\nb,1,0,0\nc,0,3,0\n"))
    assert "one triangle is all 0" in zeros.describe()
