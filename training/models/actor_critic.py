"""The pixel network: a CNN, then an LSTM, then the actor and the critic."""

from typing import Literal, NamedTuple, cast

import torch
from torch import Tensor, nn

from pyagent.policy import FRAME_STACK, MAX_GOALS
from training.models.distinct_windows import ConvolutionLayer, convolve_distinct_windows
from training.models.network import Network, SequenceBatch, initialize_orthogonal
from training.models.temperature import AdaptiveTemperature

Encoder = Literal["small", "nature", "patch"]


class EncoderShape(NamedTuple):
    layers: tuple[tuple[int, int, int], ...]  # each convolution's channels, size and stride; 7x7 remains
    feature_size: int


ENCODER_SHAPES: dict[Encoder, EncoderShape] = {
    "small": EncoderShape(((16, 8, 4), (32, 4, 2), (32, 3, 1)), 256),
    "nature": EncoderShape(((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
    "patch": EncoderShape(((16, 4, 4), (32, 3, 3)), 256),
}
PIXEL_SCALE = 128.0
GOAL_GAIN = 5.0  # each goal occurs in few updates, so its embedding is amplified


class PixelNetwork(Network):
    """training.models.onnx_graph defines the same computation for one step."""

    def __init__(
        self,
        action_count: int,
        encoder: Encoder = "small",
        hidden_size: int = 128,
    ) -> None:
        """A `hidden_size` of 0 omits the LSTM."""
        super().__init__()
        layers, feature_size = ENCODER_SHAPES[encoder]
        self.action_count, self.encoder = action_count, encoder
        self.feature_size, self.hidden_size = feature_size, hidden_size
        self.bfloat16_encoder = False
        self.convolutions, input_channels = nn.Sequential(), FRAME_STACK
        for channels, size, stride in layers:
            self.convolutions.append(initialize_orthogonal(nn.Conv2d(input_channels, channels, size, stride)))
            self.convolutions.append(nn.ReLU(inplace=True))
            input_channels = channels
        self.convolutions.to(memory_format=torch.channels_last)
        self.features = initialize_orthogonal(nn.Linear(7 * 7 * input_channels, feature_size))
        # Without normalisation the features grow until they saturate the LSTM.
        self.norm = nn.LayerNorm(feature_size)
        self.previous_action = nn.Embedding(action_count, feature_size)
        nn.init.normal_(self.previous_action.weight, std=0.3)
        self.lstm = nn.LSTM(feature_size, hidden_size) if hidden_size else None
        if self.lstm:
            # A positive forget-gate bias lets gradients flow through many steps.
            self.lstm.get_parameter("bias_hh_l0").data[hidden_size : 2 * hidden_size] = 2.0
        self.actor = initialize_orthogonal(nn.Linear(feature_size + hidden_size, action_count), gain=0.01)
        self.critic = initialize_orthogonal(nn.Linear(feature_size + hidden_size, 1), gain=0.1)
        self.adaptive_temperature = AdaptiveTemperature() if hidden_size else None

    @property
    def adapts_temperature(self) -> bool:
        return self.adaptive_temperature is not None and bool(self.adaptive_temperature.floor < 1)

    def accept_goals(self) -> None:
        """Add the goal input. A goal scales and shifts the features, initially by the identity."""
        if not self.takes_goals:
            self.takes_goals = True
            self.goals = nn.Embedding(MAX_GOALS, 2 * self.feature_size)
            nn.init.zeros_(self.goals.weight)

    def set_max_temperature(self, max_temperature: float) -> None:
        """Limit the adaptive temperature, relative to the actor's logits. 1 or less disables it."""
        if self.adaptive_temperature:
            self.adaptive_temperature.floor.fill_(1 / max(1, max_temperature))

    def unroll(self, batch: SequenceBatch) -> tuple[Tensor, Tensor]:
        """Return logits (time, env, action) and values (time, env)."""
        features, _ = self.forward_features(batch)
        logits, values = self.actor(features), self.critic(features)[..., 0]
        if self.adaptive_temperature and batch.running_means is not None:
            hidden = features[..., self.feature_size :].detach()
            logits = logits * self.adaptive_temperature(hidden, batch.running_means)
        return logits, values

    def forward_features(self, batch: SequenceBatch) -> tuple[Tensor, Tensor | None]:
        """Return the heads' input, and the final LSTM state if there is an LSTM and `batch.starts` is None.

        The heads' input is the encoder's features, then the LSTM's output. With this skip connection,
        reactive behaviour is learnt before the LSTM is.
        """
        goals = None if batch.goals is None else batch.goals.flatten()
        with torch.autocast(batch.observations.device.type, torch.bfloat16, enabled=self.bfloat16_encoder):
            features = self._encode_frames(batch.observations, batch.previous_actions.flatten(), goals)
        features = features.view(*batch.previous_actions.shape, -1)
        if self.lstm is None:
            return features, None
        final_state = None
        if batch.starts is None:
            outputs, final_state = _run_lstm(self.lstm, features, batch.lstm_state)
        else:
            outputs = _run_lstm_with_resets(self.lstm, features, batch.lstm_state, batch.starts)
        return torch.cat([features, outputs], -1), final_state

    def _convolve_frames(self, observations: Tensor) -> Tensor:
        """Return the last convolution's channels-last output, shaped (time * env, features)."""
        (filters, bias, stride), *later_layers = (
            ConvolutionLayer(layer.weight, layer.bias, layer.stride[0])
            for layer in self.convolutions
            if isinstance(layer, nn.Conv2d)
        )
        # Scaling the filters is equivalent to scaling the frames, and cheaper.
        filters = filters / PIXEL_SCALE
        if observations.is_cpu and observations.dtype == torch.uint8 and not self.bfloat16_encoder:
            layers = [ConvolutionLayer(filters, bias, stride), *later_layers]
            if (feature_maps := convolve_distinct_windows(observations, layers)) is not None:
                return feature_maps
        frames = observations.flatten(0, 1).to(torch.bfloat16 if self.bfloat16_encoder else torch.float32)
        strides = stride, stride
        if self.bfloat16_encoder:
            frames, filters, strides = _fold_columns(frames), _fold_columns(filters), (stride, 1)
        feature_maps = nn.functional.conv2d(frames, filters, bias, strides)
        return cast(Tensor, self.convolutions[1:](feature_maps)).permute(0, 2, 3, 1).flatten(1)

    def _encode_frames(self, observations: Tensor, previous_actions: Tensor, goals: Tensor | None) -> Tensor:
        features = self.norm(self.features(self._convolve_frames(observations)).float())
        if self.takes_goals:
            goals = torch.zeros_like(previous_actions) if goals is None else goals
            scale, shift = (GOAL_GAIN * self.goals(goals)).chunk(2, -1)
            features = features * (1 + scale) + shift
        return torch.relu(features + self.previous_action(previous_actions))


def _fold_columns(images: Tensor) -> Tensor:
    """Merge each four columns into the channels, to fill SIMD registers. Channels-last makes it a view."""
    count, channels, height, width = images.shape
    return images.permute(0, 2, 3, 1).reshape(count, height, width // 4, 4 * channels).permute(0, 3, 1, 2)


def _run_lstm(lstm: nn.LSTM, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Return the outputs (time, env, hidden_size) and the final state, shaped like `state`."""
    outputs, final_state = lstm(inputs, (state[None, :, 0].contiguous(), state[None, :, 1].contiguous()))
    return outputs, torch.cat(final_state).transpose(0, 1)


def _run_lstm_with_resets(lstm: nn.LSTM, inputs: Tensor, state: Tensor, starts: Tensor) -> Tensor:
    """Return the outputs, with the state zeroed at each of `starts`.

    To need only one LSTM call, each env's sequence is split at its starts and the segments are batched.
    """
    length, env_count = starts.shape
    segment_starts = starts.clone()
    segment_starts[0] = True
    time = torch.arange(length, device=starts.device)[:, None]
    offsets = time - torch.where(segment_starts, time, 0).cummax(0).values
    segments = segment_starts.T.flatten().cumsum(0).view(env_count, length).T - 1
    segment_count = int(segments[-1, -1]) + 1
    padded = inputs.new_zeros(length, segment_count, inputs.shape[-1]).index_put((offsets, segments), inputs)
    initial_state = state.new_zeros(segment_count, *state.shape[1:])
    initial_state[segments[0]] = state * ~starts[0, :, None, None]
    return _run_lstm(lstm, padded, initial_state)[0][offsets, segments]
