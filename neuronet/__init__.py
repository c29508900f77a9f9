"""Train MetaTrader 5 NeuroNet.mqh models in Python, and take them back. What is named here is the public interface."""

from neuronet.device.buffer import CBufferFloat
from neuronet.errors import DeviceError, FormatError, InputError, NeuroNetError, NeuroNetWarning, NonFiniteError
from neuronet.format.bars import read_bars
from neuronet.format.bd import Trajectories, write_trajectories
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.attention import CNeuronAttentionOCL
from neuronet.layers.base.batchnorm import CNeuronBatchNormOCL, CNeuronRevINDenormOCL
from neuronet.layers.base.concatenate import CNeuronConcatenate
from neuronet.layers.base.conformer import CNeuronConformer
from neuronet.layers.base.conv import CNeuronConvOCL, CNeuronProofOCL
from neuronet.layers.base.cross_attention import CNeuronCrossAttention
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.dropout import CNeuronDropoutOCL
from neuronet.layers.base.fredf import CNeuronFreDFOCL
from neuronet.layers.base.node import CNeuronNODEOCL
from neuronet.layers.base.patching import CNeuronPatching
from neuronet.layers.base.position import CNeuronLearnabledPE
from neuronet.layers.base.relative_attention import CNeuronRelativeSelfAttention
from neuronet.layers.base.rmat import CNeuronRMAT, CResidualConv
from neuronet.layers.base.sam import CNeuronBaseSAMOCL, CNeuronConvSAMOCL
from neuronet.layers.base.softmax import CNeuronSoftMaxOCL
from neuronet.layers.base.transpose import CNeuronTransposeOCL
from neuronet.layers.base.vae import CVAE
from neuronet.layers.description import CLayerDescription
from neuronet.market.states import market_state
from neuronet.network.net import CNet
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
