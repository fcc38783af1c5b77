"""Eight rows, and fits to them that several tests start from."""

import numpy as np
from support import base_frame

NAN = np.nan
FIT_A, FIT_B = (1.867857, 1.157143), (2.264130, 1.107609)
AT_2_AND_10 = (4.182143, 13.439286)
d = base_frame()


def without(column, *rows, frame=d):
    return frame.assign(**{column: frame[column].mask(frame.index.isin(rows))})


def errors(model):
    return model.summary().coefficients["Std. Error"]
