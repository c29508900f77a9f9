"""An MQL5 array of layers, as a saved member."""

from neuronet.format.codes import Type
from neuronet.format.fields import Listed
from neuronet.layers.catalogue import LayerClass
from neuronet.layers.members import INT, MAX_LIST, InnerList, LayerRecord


class InnerArray(InnerList):
    """Unlike a CLayer it has no mark, only a count before its elements."""

    def __init__(self, kind: LayerClass) -> None:
        super().__init__(kind)
        elements = Listed(Type.defLayer, LayerRecord(kind), MAX_LIST)
        elements.head = INT
        self.field = elements
