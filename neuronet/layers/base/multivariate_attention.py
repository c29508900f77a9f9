"""Stacks of encoders with shared keys, in which each of several variables attends on its own."""

from dataclasses import replace
from typing import Self

from neuronet.device.buffer import CBufferFloat
from neuronet.format.codes import Activation, Optimization, Type
from neuronet.layers.base.cross_attention import Heads
from neuronet.layers.base.dense import CNeuronBaseOCL
from neuronet.layers.base.multi_layer_attention import Projection, list_projections
from neuronet.layers.base.shared_keys import CNeuronMLCrossAttentionMLKV, CNeuronMLMHAttentionMLKV, SharesKeys
from neuronet.layers.declaration import Declaration, Size
from neuronet.layers.members import BUFFER_LIST, SIZE


class CNeuronMVMHAttentionMLKV(SharesKeys):
    """The input is units x variables x window. All variables use the same weights."""

    DECLARATION = Declaration(
        Type.defNeuronMVMHAttentionMLKV,
        since="2024-11",
        saves={
            "iLayersToOneKV": SIZE,
            "iHeadsKV": SIZE,
            "iVariables": SIZE,
            "KV_Tensors": BUFFER_LIST,
            "K_Tensors": BUFFER_LIST,
            "K_Weights": BUFFER_LIST,
            "V_Tensors": BUFFER_LIST,
            "V_Weights": BUFFER_LIST,
        },
        arguments=CNeuronMLMHAttentionMLKV.ARGUMENTS | {"variables": Size("heads[2]", "iVariables", "variables")},
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        heads_kv: int,
        units_count: int,
        layers: int,
        layers_to_one_kv: int,
        variables: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count * variables, optimization, batch)
        self._start_stack(window, window_key, heads, units_count, layers)
        self.iHeadsKV, self.iLayersToOneKV, self.iVariables = heads_kv, layers_to_one_kv, variables
        self._create_stages(key_window=window, key_rows=units_count * variables)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._forward(prev, context=None)

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        for index, (stage, inputs, inputs_gradient) in reversed(list(enumerate(self._stages_after(prev)))):
            self._back_to_queries(index, stage, inputs, inputs_gradient)
            if self._starts_group(index):
                for projection in self._split_gradient(index):
                    self._add_gradient(projection, inputs, inputs_gradient, self.iWindow)

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._update(prev, context=None)

    def _create_stages(self, key_window: int, key_rows: int) -> None:
        window, width, rows = self.iWindow, self.iWindowKey, self.iUnits * self.iVariables
        self.keys_and_values: list[tuple[Projection, Projection]] = []  # a pair for each group
        self.KV_Tensors = []
        self.K_Tensors: list[CBufferFloat] = []
        self.K_Weights: list[CBufferFloat] = []
        self.V_Tensors: list[CBufferFloat] = []
        self.V_Weights: list[CBufferFloat] = []
        # With more than one head these are too few: the original leaves a bias for the first head alone.
        query_weights, key_weights = (window * self.iHeads + 1) * width, (key_window * self.iHeadsKV + 1) * width
        for index in range(self.iLayers):
            query = self._new_projection(window, width * self.iHeads, rows, weights=query_weights)
            if self._starts_group(index):
                keys, values = (
                    self._new_projection(
                        key_window, width * self.iHeadsKV, key_rows, heads=self.iHeadsKV, weights=key_weights
                    )
                    for _ in range(2)
                )
                self.keys_and_values.append((keys, values))
                list_projections([keys], self.K_Tensors, self.K_Weights)
                list_projections([values], self.V_Tensors, self.V_Weights)
                self.KV_Tensors += [self.OpenCL.AddBuffer(2 * keys.Output.Total()) for _ in range(2)]
            self._add_stage(query, self.iUnits * self._heads().keys * self.iHeads * self.iVariables)
        self.Temp = self.OpenCL.AddBuffer(max(self.KV_Tensors[0].Total(), self.Neurons()))

    def _heads(self) -> Heads:
        """To the attention kernels, the variables are further heads."""
        heads = super()._heads()
        return replace(heads, heads=heads.heads * self.iVariables, heads_kv=heads.heads_kv * self.iVariables)

    def _forward(self, prev: CNeuronBaseOCL, context: CBufferFloat | None) -> None:
        heads = self._heads()
        line = heads.width * heads.heads_kv
        for index, (stage, inputs, _) in enumerate(self._stages_after(prev)):
            self.ConvolutionForward(stage.qkv, inputs)
            if self._starts_group(index):
                keys, values = self.keys_and_values[index // self.iLayersToOneKV]
                self.ConvolutionForward(keys, context or inputs)
                self.ConvolutionForward(values, context or inputs)
                self.Concat([keys.Output, values.Output], self._keys_and_values(index)[0], [line, line], heads.keys)
            self._attend(index, stage)
            self._after_attention(stage, inputs, Activation.LReLU)

    def _split_gradient(self, index: int) -> tuple[Projection, Projection]:
        """Hand a group's gradient to its keys and its values."""
        keys, values = self.keys_and_values[index // self.iLayersToOneKV]
        heads = self._heads()
        line = heads.width * heads.heads_kv
        self.DeConcat([keys.Gradient, values.Gradient], self._keys_and_values(index)[1], [line, line], heads.keys)
        return keys, values

    def _update(self, prev: CNeuronBaseOCL, context: CBufferFloat | None) -> None:
        for index, (stage, inputs, _) in enumerate(self._stages_after(prev)):
            self.ConvolutuionUpdateWeights(stage.qkv, inputs)
            if self._starts_group(index):
                for projection in self.keys_and_values[index // self.iLayersToOneKV]:
                    self.ConvolutuionUpdateWeights(replace(projection, window=self.iWindow), context or inputs)
            self._update_after_attention(stage)


class CNeuronMVCrossAttentionMLKV(CNeuronMVMHAttentionMLKV):
    """The same, with the keys and values made from the network's second input.

    The original never sets `iWindowKV`, and its backward pass then divides by it. Here it is Init's `window_kv`.
    The backward pass takes the context to have the shape of the queries, as the original does.
    """

    DECLARATION = Declaration(
        Type.defNeuronMVCrossMHAttentionMLKV,
        since="2024-11",
        saves={"iWindowKV": SIZE, "iUnitsKV": SIZE, "iVariablesKV": SIZE},
        arguments=CNeuronMLCrossAttentionMLKV.ARGUMENTS
        | {
            "variables_q": Size("heads[2]", "iVariables", "variables of the queries"),
            "variables_kv": Size("heads[3]", "iVariablesKV", "variables of the context"),
        },
    )

    def Init(
        self,
        numOutputs: int,
        window: int,
        window_key: int,
        heads: int,
        window_kv: int,
        heads_kv: int,
        units_count: int,
        units_count_kv: int,
        layers: int,
        layers_to_one_kv: int,
        variables_q: int,
        variables_kv: int,
        optimization: Optimization,
        batch: int,
    ) -> Self:
        CNeuronBaseOCL.Init(self, numOutputs, window * units_count * variables_q, optimization, batch)
        self._start_stack(window, window_key, heads, units_count, layers)
        self.iHeadsKV, self.iLayersToOneKV, self.iVariables = heads_kv, layers_to_one_kv, variables_q
        self.iWindowKV, self.iUnitsKV, self.iVariablesKV = window_kv, units_count_kv, variables_kv
        self._create_stages(key_window=window_kv, key_rows=units_count * variables_kv)
        return self

    def feedForward(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._forward(prev, self._given(second).getOutput())

    def calcInputGradients(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        context = self._given(second)
        self._fill(context.getGradient())
        for index, (stage, inputs, inputs_gradient) in reversed(list(enumerate(self._stages_after(prev)))):
            self._back_to_queries(index, stage, inputs, inputs_gradient)
            if self._starts_group(index):
                for projection in self._split_gradient(index):
                    as_queries = replace(projection, window=self.iWindow)
                    self._add_gradient(as_queries, inputs, context.getGradient(), self.iWindowKV)
        for layer in (context, prev):
            if layer.Activation() != Activation.NONE:
                self._deactivate(layer, layer.getGradient())

    def updateInputWeights(self, prev: CNeuronBaseOCL, second: CNeuronBaseOCL | None = None) -> None:
        self._update(prev, self._given(second).getOutput())

    def second_inputs(self) -> int:
        return self.iWindowKV * self.iUnitsKV * self.iVariablesKV

    def _heads(self) -> Heads:
        return replace(super()._heads(), keys=self.iUnitsKV, heads_kv=self.iHeadsKV * self.iVariablesKV)
