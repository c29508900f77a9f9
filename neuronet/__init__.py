"""Train MetaTrader 5 NeuroNet.mqh models in Python, and take them back. What is named here is the public interface."""

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import DeviceError, FormatError, InputError, NeuroNetError, NeuroNetWarning, NonFiniteError
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.description import CLayerDescription
from neuronet.layers.net import CNet
from neuronet.release import Release

__version__ = "0.1.0"
