"""Inputs shared by the tests of table reading."""

from jaxnbda import Diffusion

MATRIX_CSV = "id,Zoë,Ann,Bo\nZoë,0,0.5,1.25\nAnn,0.75,0,0\nBo,2,0,0\n"


def read_weights(source):
    return Diffusion(None, source).networks["social"][0][1].toarray().tolist()
