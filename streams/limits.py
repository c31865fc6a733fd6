"""How much the platform takes. Anything past a limit is refused, naming the limit."""

MESSAGE_BYTES = 8_000_000
# What Kafka is set to take: more, so that a message just too large gets a receipt that says so.
RECORD_BYTES = 2 * MESSAGE_BYTES
NAME_LENGTH = 200
KEYS = 8  # per seller or role: each may cost a signature check
MAGNITUDE = 1e100  # of any value: squares of such values stay finite
DAYS_AHEAD = 3_660  # of a gate, an issue or an observation
YEARS = range(1000, 3000)  # of a clock: adding any duration in a definition still gives a date
WAKES_PER_TICK = 10_000  # gates and deadlines that one message may move a replay clock past

SELLERS = 256  # in one round
LISTED_SELLERS = 4_096
LEVELS = 199
STEPS = 10_000
VALUES_PER_FORECAST = 100_000  # levels × steps
OPEN_ROUNDS = 1_000
OPEN_STEPS = 1_000_000  # in all the rounds that a schedule keeps open
KEPT_ROUNDS = 50_000  # open, waiting for outcomes, or still open to correction
SPARE_OUTCOMES = 20_000  # outcomes that no round has asked for yet
REVISIONS = 1_000  # of one seller's forecast for one round
PENDING_DEFINITIONS = 100
SUBSCRIBERS = 100  # hierarchies fed by one market
BUDGET = 10**12  # in minor units

NODES = 10_000
SERIES = 20_000  # node × span × position, in one window
HORIZONS = 1_500
OPEN_ISSUES = 1_000
SPANS = 32
EDGES = 100_000
MODEL_VALUES = 50_000_000  # horizons × upper series × series
WAITING_WINDOWS = 100_000  # published and not yet observed; past either limit a new one gives up
WAITING_VALUES = 10_000_000  # such windows × series; also spare observed steps × leaves
