"""The original's enumerations and type codes, as they are stored in files."""

from enum import IntEnum
from typing import Self

from neuronet.errors import InputError


class _Named(IntEnum):
    @property
    def label(self) -> str:
        """The original's spelling."""
        return "None" if self.name == "NONE" else self.name

    @classmethod
    def parse(cls, value: object) -> Self:
        """The member for a member, a stored number or the original's name."""
        for member in cls:
            if str(value).lower() == member.name.lower() or (value == member and not isinstance(value, bool)):
                return member
        choices = "" if len(cls) > 10 else "; choose from " + ", ".join(member.label for member in cls)
        raise InputError(f"{value!r} is not a known {cls.__name__.lower()}{choices}")


class Activation(_Named):
    """ENUM_ACTIVATION. The last two belong to later releases: such files open, but do not run."""

    NONE = -1
    TANH = 0
    SIGMOID = 1
    LReLU = 2
    SoftPlus = 3
    GELU = 4
    MinusSoftPlus = 5
    ELU = 6


class Optimization(_Named):
    """ENUM_OPTIMIZATION."""

    SGD = 0
    ADAM = 1
    LS = 2
    ADAM_MINI = 3


class Type(_Named):
    """Every type code, ported or not. They look decimal, but are hexadecimal."""

    defCollection = 0x7778
    defNeuronBase = 0x7783
    defNeuron = 0x7784
    defNeuronConv = 0x7785
    defNeuronProof = 0x7786
    defLayer = 0x7787
    defArrayLayer = 0x7788
    defNet = 0x7790
    defNeuronLSTM = 0x7791
    defBufferDouble = 0x7882
    defNeuronBaseOCL = 0x7883
    defNeuronConvOCL = 0x7885
    defNeuronProofOCL = 0x7886
    defNeuronAttentionOCL = 0x7887
    defNeuronMHAttentionOCL = 0x7888
    defNeuronMLMHAttentionOCL = 0x7889
    defNeuronDropoutOCL = 0x7890
    defNeuronBatchNormOCL = 0x7891
    defNeuronVAEOCL = 0x7892
    defNeuronLSTMOCL = 0x7893
    defNeuronSoftMaxOCL = 0x7894
    defNeuronFQF = 0x7895
    defNeuronMLMHSparseAttentionOCL = 0x7896
    defNeuronMultiModels = 0x7897
    defNeuronConcatenate = 0x7898
    defNeuronSoftActorCritic = 0x7899
    defNeuronEmbeddingOCL = 0x7900
    defNeuronPEOCL = 0x7901
    defNeuronTransposeOCL = 0x7902
    defNeuronMH2AttentionOCL = 0x7903
    defNeuronCGConvOCL = 0x7904
    defNeuronMFTOCL = 0x7905
    defNeuronXCiTOCL = 0x7906
    defNeuronDOTOCL = 0x7907
    defNeuronFAQOCL = 0x7908
    defNeuronCrossAttenOCL = 0x7909
    defNeuronGTE = 0x7910
    defResidualConv = 0x7911
    defCCMREncoder = 0x7912
    defNeuronCrossXCiTOCL = 0x7913
    defNeuronCCMROCL = 0x7914
    defNeuronNODEOCL = 0x7915
    defNeuronConformerOCL = 0x7916
    defNeuronRevInDenormOCL = 0x7917
    defNeuronClientOCL = 0x7918
    defNeuronLearnabledPE = 0x7919
    defNeuronUShapeAttention = 0x7920
    defNeuronPatchingOCL = 0x7921
    defNeuronTiDEOCL = 0x7922
    defNeuronLegendreWavelets = 0x7923
    defNeuronFEDW = 0x7924
    defNeuronFITSOCL = 0x7925
    defNeuronFreDFOCL = 0x7926
    defNeuronComplexMLMHAttentionOCL = 0x7927
    defNeuronATFNetOCL = 0x7928
    defNeuronS3 = 0x7929
    defNeuronMLMHAttentionMLKV = 0x7930
    defNeuronMLCrossAttentionMLKV = 0x7931
    defNeuronCSCMOCL = 0x7932
    defNeuronSPyrAttentionMLKV = 0x7933
    defNeuronPLROCL = 0x7934
    defNeuronTPMEncoder = 0x7935
    defNeuronTPM = 0x7936
    defNeuronSTNNEncoder = 0x7937
    defNeuronSTNNDecoder = 0x7938
    defNeuronSparseTSF = 0x7939
    defNeuronTEMPOOCL = 0x7940
    defNeuronMVMHAttentionMLKV = 0x7941
    defNeuronMVCrossMHAttentionMLKV = 0x7942
    defNeuronInjectTST = 0x7943
    defNeuronSSMOCL = 0x7944
    defNeuronMambaOCL = 0x7945
    defNeuronMambaBlockOCL = 0x7946
    defNeuronTrajLLMOCL = 0x7947
    defNeuronUniTrajOCL = 0x7948
    defNeuronHiVTAAEncoder = 0x7949
    defNeuronTransposeRCDOCL = 0x7950
    defNeuronHiVTOCL = 0x7951
    defNeuronPointNetOCL = 0x7952
    defNeuronPointNet2OCL = 0x7953
    defNeuronPointNet2LocalOCL = 0x7954
    defNeuronPointFormer = 0x7955
    defNeuronSceneSpecific = 0x7956
    defNeuronMLMHSceneConditionAttention = 0x7957
    defNeuronHyperDet = 0x7958
    defNeuronSEFormer = 0x7959
    defNeuronSPFormer = 0x7960
    defNeuronMAFT = 0x7961
    defNeuronGRES = 0x7962
    defNeuronGEGWA = 0x7963
    defNeuronLPC = 0x7964
    defNeuronOCM = 0x7965
    defNeuronRefMask = 0x7966
    defNeuronRelativeSelfAttention = 0x7967
    defNeuronRMAT = 0x7968
    defNeuronMHAttentionPooling = 0x7969
    defNeuronMotifs = 0x7970
    defNeuronMultiScaleAttention = 0x7971
    defNeuronMolformer = 0x7972
    defNeuronRelativeCrossAttention = 0x7973
    defNeuronMotifEncoder = 0x7974
    defNeuronPropertyAwareAttention = 0x7975
    defNeuronAMCT = 0x7976
    defNeuronNAFS = 0x7977
    defNeuronBatchNormWithNoise = 0x7978
    defNeuronDiffusion = 0x7979
    defNeuronHyperProjection = 0x7980
    defNeuronHyperboloids = 0x7981
    defNeuronHypDiff = 0x7982
    defNeuronBaseSAMOCL = 0x7983
    defNeuronConvSAMOCL = 0x7984
    defNeuronHypDiffSAM = 0x7985
