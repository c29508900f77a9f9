"""How many features of each bar a model takes. Its file stores only the number of inputs."""

from neuronet.errors import InputError, warn
from neuronet.format.codes import Type
from neuronet.market import fractal, states
from neuronet.network.net import CNet
from neuronet.training.architectures import Sizes

STATE, FRACTAL = states.BAR_FEATURES, fractal.BAR_FEATURES
ARTICLE_ENCODER = (Sizes().history * STATE, (Sizes().history + Sizes().forecast) * STATE)  # its inputs and outputs

# These layers treat every input alike, so the layer after them still sees the rows of bars.
KEEP_THE_ROWS = (Type.defNeuronBatchNormOCL, Type.defNeuronDropoutOCL, Type.defNeuronLearnabledPE)
# The member in which a layer keeps the number of features of its input.
FEATURES_MEMBER = {Type.defNeuronPatchingOCL: "iVariables", Type.defNeuronTransposeOCL: "iWindow"}
# These members often equal the number of features, but may be anything.
WINDOW_MEMBER = {
    Type.defNeuronConvOCL: "iStep",
    Type.defNeuronConvSAMOCL: "iStep",
    Type.defNeuronAttentionOCL: "iWindow",
    Type.defNeuronRelativeSelfAttention: "iWindow",
}
OTHER_ROWS = "For any other rows, give it an .npz"


def features_in_layers(net: CNet) -> int | None:
    """The length of the rows into which the model's first layers cut their input, if they do."""
    for layer in net.layers[1:]:
        if layer.TYPE in FEATURES_MEMBER:
            length = getattr(layer, FEATURES_MEMBER[layer.TYPE])
            return length if length > 1 else None
        if layer.TYPE in WINDOW_MEMBER:
            length = getattr(layer, WINDOW_MEMBER[layer.TYPE])
            return length if length in (STATE, FRACTAL) else None
        if layer.TYPE not in KEEP_THE_ROWS:
            break
    return None


def confirm_fractal(net: CNet, features: int | None) -> None:
    """Refuse a model of three outputs that does not take the Fractal expert's rows."""
    inputs = net.layers[0].Neurons()
    if features is not None:
        if features != FRACTAL:
            raise InputError(
                f"a model of 3 outputs gets the Fractal expert's rows, which have {FRACTAL} features a bar, "
                f"not {features}. {OTHER_ROWS}"
            )
        return
    shown = features_in_layers(net)
    if shown is not None and shown != FRACTAL:
        raise InputError(
            f"the Fractal expert's rows have {FRACTAL} features a bar, but this model's first layers take rows of "
            f"{shown}. If it is a Fractal model all the same, pass --features {FRACTAL}. {OTHER_ROWS}"
        )
    if shown is None and inputs % STATE == 0:
        warn(
            f"{inputs} inputs are taken as the Fractal expert's {inputs // FRACTAL} bars of {FRACTAL} features, though "
            f"{inputs // STATE} bars of {STATE} would fit too; --features {FRACTAL} confirms it"
        )


def encoder_features(net: CNet, features: int | None) -> int:
    """The features a bar of an encoder: those given, or else the experts' nine if nothing speaks for another number."""
    inputs, outputs = net.layers[0].Neurons(), net.layers[-1].Neurons()
    fitting = [count for count in (STATE, FRACTAL) if inputs % count == 0 and outputs % count == 0]
    if features is not None:
        if features not in (STATE, FRACTAL):
            raise InputError(
                f"--features must be {STATE} (the rows of PatchTST and SAMformer) or {FRACTAL} (Fractal's rows), "
                f"not {features}. {OTHER_ROWS}"
            )
        if features not in fitting:
            raise InputError(f"{inputs} inputs and {outputs} outputs are not whole bars of {features} features")
        return features

    shown = features_in_layers(net)
    if STATE in fitting and shown == STATE:
        return STATE
    if STATE in fitting and shown is None and (FRACTAL not in fitting or (inputs, outputs) == ARTICLE_ENCODER):
        return STATE

    readings = " or ".join(f"{inputs // count} bars of {count} features" for count in fitting)
    problem = f"this encoder's {inputs} inputs may be {readings}"
    if shown is not None:
        problem += f", and its first layers take rows of {shown}"
    meanings = {STATE: "the rows of PatchTST and SAMformer", FRACTAL: "Fractal's rows, which add hour, day and month"}
    choices = ", or ".join(f"--features {count} for {meanings[count]}" for count in fitting)
    raise InputError(f"{problem}. Say what it was trained on: {choices}. {OTHER_ROWS}")
