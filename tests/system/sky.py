"""Where a source appears from the Murchison observatory, by astropy."""

import astropy.units as u
import numpy as np
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.utils import iers

iers.conf.auto_download = False

SITE = EarthLocation.from_geodetic(116.6708152361, -26.7033194056, 377.827)


def zenith(time):
    return SkyCoord(alt=90 * u.deg, az=0 * u.deg, frame=AltAz(obstime=time, location=SITE)).icrs


def towards(source, time):
    """The unit vector, as east, north and up."""
    north, east, up = source.transform_to(AltAz(obstime=time, location=SITE)).cartesian.xyz.value
    return np.array([east, north, up])


def gaussian(rng, *shape):
    """Complex noise of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5
