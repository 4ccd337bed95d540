"""The one public name that running a file takes."""

from .._loading import load as load
