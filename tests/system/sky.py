"""Geometry by astropy, for tests that put a source into voltages."""

import astropy.units as u
import mwa
import numpy as np
import visibilities  # noqa: F401 (keeps astropy off the network)
from astropy.coordinates import AltAz, EarthLocation, SkyCoord
from astropy.time import Time

SITE = EarthLocation.from_geodetic(116.6708152361, -26.7033194056, mwa.CENTRE_HEIGHT_M)


def instant(gps_s, after_s=0.0):
    """With UT1 = UTC, as revis takes it where the metafits does not say."""
    time = Time(gps_s, after_s, format="gps").utc
    time.delta_ut1_utc = 0
    return time


def seen_at(gps_s, azimuth_deg, altitude_deg):
    """RA and Dec in degrees."""
    frame = AltAz(obstime=instant(gps_s), location=SITE)
    place = SkyCoord(azimuth_deg * u.deg, altitude_deg * u.deg, frame=frame).icrs
    return float(place.ra.deg), float(place.dec.deg)


def delays_s(tiles, source, gps_s, after_s):
    """How late each input gets the signal of a source, [time][tile][pol]."""
    frame = AltAz(obstime=instant(gps_s, np.atleast_1d(after_s)), location=SITE)
    place = SkyCoord(*source, unit="deg").transform_to(frame)
    north, east, up = place.cartesian.xyz.value
    ahead_m = (tiles.enu_m @ [east, north, up]).T
    return (tiles.cables_m - ahead_m[..., None]) / mwa.LIGHT_M_S
