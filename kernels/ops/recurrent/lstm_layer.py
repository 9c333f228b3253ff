"""Which operand of an LSTM is what, and whether their types and shapes fit together."""

from oneop.kernels.node import Node
from oneop.kernels.operand import Operand, require
from oneop.schema.enums import Op, TensorType
from oneop.schema.records import dataclass

from .recurrence import TimeSweep, require_matrix, require_state, require_vector

GATES = ("input", "forget", "cell", "output")


class LayerNames:
    """The names of one direction's operands, by gate."""

    def __init__(self, prefix: str) -> None:
        self.weights = {gate: f"{prefix}input_to_{gate}_weights" for gate in GATES}
        self.recurrent = {gate: f"{prefix}recurrent_to_{gate}_weights" for gate in GATES}
        self.peepholes = {gate: f"{prefix}cell_to_{gate}_weights" for gate in GATES if gate != "cell"}
        self.biases = {gate: f"{prefix}{gate}_gate_bias" for gate in GATES}
        self.norms = {gate: f"{prefix}{gate}_layer_norm_coefficients" for gate in GATES}
        self.aux = {gate: f"{prefix}aux_input_to_{gate}_weights" for gate in GATES}
        self.projection = f"{prefix}projection_weights", f"{prefix}projection_bias"
        self.states = f"{prefix}output_state", f"{prefix}cell_state"

    @property
    def parameters(self) -> tuple[str, ...]:
        """The weights and biases that every LSTM operator lists together, in the file's order."""
        groups = self.weights, self.recurrent, self.peepholes, self.biases
        return (*(name for group in groups for name in group.values()), *self.projection)

    @property
    def input_gate(self) -> tuple[str, ...]:
        return self.weights["input"], self.recurrent["input"], self.biases["input"]

    @property
    def optional(self) -> tuple[str, ...]:
        """Among `parameters`."""
        return (*self.input_gate, *self.peepholes.values(), *self.projection)


@dataclass(frozen=True, eq=False)
class Gate:
    weights: Operand  # [cells, inputs]
    recurrent: Operand  # [cells, outputs], or [cells] for a diagonal
    bias: Operand
    peephole: Operand | None
    norm: Operand | None  # the gains of layer normalization, after which the bias is added
    aux: Operand | None


@dataclass(frozen=True, eq=False)
class Layer:
    gates: dict[str, Gate]  # without "input" where that gate is one minus the forget gate
    projection: Operand | None
    projection_bias: Operand | None
    output_state: Operand
    cell_state: Operand
    cells: int
    outputs: int

    @property
    def has_norm(self) -> bool:
        return self.gates["forget"].norm is not None

    @property
    def is_plain(self) -> bool:
        """Four gates, and no peephole, normalization, projection or diagonal."""
        extras = any(g.peephole or g.norm or g.aux or g.recurrent.rank == 1 for g in self.gates.values())
        return len(self.gates) == len(GATES) and not extras and self.projection is None

    @property
    def macs(self) -> int:
        """For one row and one step."""
        matrices = [x for gate in self.gates.values() for x in (gate.weights, gate.recurrent, gate.aux)]
        return sum(matrix.size for matrix in (*matrices, self.projection) if matrix)


def layer_named(node: Node, names: LayerNames) -> Layer:
    has_input_gate = node.optional(names.weights["input"]) is not None
    if not has_input_gate:
        stray = ", ".join(str(operand) for operand in map(node.optional, names.input_gate) if operand)
        require(not stray, f"without {names.weights['input']} there is no input gate for {stray}")
    present = GATES if has_input_gate else GATES[1:]

    def optional_group(group: dict[str, str]) -> dict[str, Operand]:
        """Every gate has its operand, or none has. The input gate's alone is ignored."""
        if group["forget"] not in node.signature.positions:
            return {}
        if not any(node.optional(name) for gate, name in group.items() if gate != "input"):
            return {}
        return {gate: node.operand(name) for gate, name in group.items() if gate in present}

    peepholes, norms, aux = map(optional_group, (names.peepholes, names.norms, names.aux))
    gates = {
        gate: Gate(
            weights=node.operand(names.weights[gate]),
            recurrent=node.operand(names.recurrent[gate]),
            bias=node.operand(names.biases[gate]),
            peephole=peepholes.get(gate),
            norm=norms.get(gate),
            aux=aux.get(gate),
        )
        for gate in present
    }
    last = gates["output"]
    last.weights.require_rank(2)
    last.recurrent.require_rank(1, 2)
    projection, projection_bias = map(node.optional, names.projection)
    require(projection or not projection_bias, f"{projection_bias} is the bias of an omitted projection")
    output_state, cell_state = map(node.operand, names.states)
    return Layer(
        gates=gates,
        projection=projection,
        projection_bias=projection_bias,
        output_state=output_state,
        cell_state=cell_state,
        cells=last.weights.shape[0],
        outputs=last.recurrent.shape[-1],
    )


def check_layer(node: Node, layer: Layer, sweep: TimeSweep) -> None:
    x, cells, outputs = sweep.x, layer.cells, layer.outputs
    is_float = x.type == TensorType.FLOAT32
    layer.gates["output"].weights.require_type(TensorType.FLOAT32, TensorType.INT8, TensorType.UINT8)
    weights_type = layer.gates["output"].weights.type if is_float else TensorType.INT8
    gains_type = TensorType.FLOAT32 if is_float else TensorType.INT16
    bias_type = {TensorType.INT8: TensorType.INT32, TensorType.INT16: TensorType.INT64}.get(x.type, x.type)
    takes_diagonal = is_float and node.op == Op.UNIDIRECTIONAL_SEQUENCE_LSTM and cells == outputs
    for gate in layer.gates.values():
        require_matrix(gate.weights, weights_type, cells, x.shape[-1])
        if takes_diagonal and gate.recurrent.rank == 1:
            require_vector(gate.recurrent, x.type, cells)
        else:
            require_matrix(gate.recurrent, weights_type, cells, outputs)
        require_vector(gate.bias, bias_type, cells)
        require_vector(gate.peephole, weights_type if is_float else gains_type, cells)
        require_vector(gate.norm, gains_type, cells)
        if sweep.aux:
            require_matrix(gate.aux, weights_type, cells, sweep.aux.shape[-1])
    require(
        layer.projection or cells == outputs,
        f"without a projection, {layer.gates['output'].recurrent} must be square",
    )
    require_matrix(layer.projection, weights_type, outputs, cells)
    require_vector(layer.projection_bias, bias_type, outputs)
    # LiteRT's own tests declare an int8 state as int16, and it then uses the first half of the bytes.
    state_types = (x.type,) if is_float else {x.type, TensorType.INT16}
    require_state(layer.output_state, sweep.batch * outputs, *state_types)
    require_state(layer.cell_state, sweep.batch * cells, gains_type)
    sweep.check_cost(node, len(GATES), cells)
