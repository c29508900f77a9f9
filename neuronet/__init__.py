"""Train MetaTrader 5 NeuroNet.mqh models in Python, and take them back. What is named here is the public interface."""

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import DeviceError, FormatError, InputError, NeuroNetError, NeuroNetWarning, NonFiniteError
from neuronet.format.bars import read_bars
from neuronet.format.bd import Trajectories, write_trajectories
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.attention import CNeuronAttentionOCL
from neuronet.layers.base import CNeuronBaseOCL
from neuronet.layers.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.concatenate import CNeuronConcatenate
from neuronet.layers.conformer import CNeuronConformer
from neuronet.layers.conv import CNeuronConvOCL, CNeuronProofOCL
from neuronet.layers.cross_attention import CNeuronCrossAttention
from neuronet.layers.description import CLayerDescription
from neuronet.layers.dropout import CNeuronDropoutOCL
from neuronet.layers.fredf import CNeuronFreDFOCL
from neuronet.layers.net import CNet
from neuronet.layers.node import CNeuronNODEOCL
from neuronet.layers.patching import CNeuronPatching
from neuronet.layers.position import CNeuronLearnabledPE
from neuronet.layers.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.sam import CNeuronBaseSAMOCL, CNeuronConvSAMOCL
from neuronet.layers.softmax import CNeuronSoftMaxOCL
from neuronet.layers.transpose import CNeuronTransposeOCL
from neuronet.layers.vae import CVAE
from neuronet.market.states import market_state
from neuronet.release import Release

__version__ = "0.1.0"

__all__ = [
    "CVAE",
    "Activation",
    "CBufferFloat",
    "CLayerDescription",
    "CNet",
    "CNeuronAttentionOCL",
    "CNeuronBaseOCL",
    "CNeuronBaseSAMOCL",
    "CNeuronBatchNormOCL",
    "CNeuronConcatenate",
    "CNeuronConformer",
    "CNeuronConvOCL",
    "CNeuronConvSAMOCL",
    "CNeuronCrossAttention",
    "CNeuronDropoutOCL",
    "CNeuronFreDFOCL",
    "CNeuronLearnabledPE",
    "CNeuronNODEOCL",
    "CNeuronPatching",
    "CNeuronProofOCL",
    "CNeuronRMAT",
    "CNeuronRelativeSelfAttention",
    "CNeuronRevINDenormOCL",
    "CNeuronSoftMaxOCL",
    "CNeuronTransposeOCL",
    "CResidualConv",
    "DeviceError",
    "FormatError",
    "InputError",
    "NeuroNetError",
    "NeuroNetWarning",
    "NonFiniteError",
    "Optimization",
    "Release",
    "Trajectories",
    "Type",
    "market_state",
    "read_bars",
    "write_trajectories",
]
