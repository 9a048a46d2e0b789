"""Times of day as people type them: `9`, `17.30`, `5:30pm`, `noon`, `8 in the evening`."""

import re
from datetime import timedelta

_DAY = timedelta(days=1)
_USUAL_HOURS = {"morning": 9, "afternoon": 15, "evening": 18, "night": 20}
_PART_OF_DAY = re.compile(rf"\b(?:in the |at )?({'|'.join(_USUAL_HOURS)})s?\b")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)"
    r"(?:(?P<mark>[:.h]?)(?P<minute>[0-5]\d)(?:(?P=mark)(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?:h| ?o['’]?clock)?(?: ?(?P<half>[ap])\.?m?\.?)?"
)
# Few people mean the small hours by "at 5", and many do mean the morning by "at 7".
_DOUBTFUL_HOURS = range(1, 7)


def split_part_of_day(text: str) -> tuple[str, str | None]:
    """Return a text without its part of the day, such as `morning`, and that part."""
    if not (found := _PART_OF_DAY.search(text)):
        return text, None
    return " ".join(f"{text[: found.start()]} {text[found.end() :]}".split()), found[1]


def usual_time(part: str) -> timedelta:
    """Return the time that a part of the day means by itself."""
    return timedelta(hours=_USUAL_HOURS[part])


def clock_readings(text: str, part: str | None = None) -> list[timedelta]:
    """Return each time that a text could mean, counted from the start of its day. A night runs past 24 hours."""
    text = re.sub(r"^(?:at |@ ?)", "", text)
    if re.fullmatch(r"(?:12 ?)?(?:noon|midday)", text):
        return [timedelta(hours=12)]
    if re.fullmatch(r"(?:12 ?)?midnight", text):
        return [_DAY] if part == "night" else [timedelta(0), _DAY]
    if not (found := _CLOCK.fullmatch(text)):
        return []
    rest = timedelta(minutes=int(found["minute"] or 0), seconds=float((found["second"] or "0").replace(",", ".")))
    return [timedelta(hours=hour) + rest for hour in _hours(found, part)]


def _hours(found: re.Match[str], part: str | None) -> list[int]:
    hour = int(found["hour"])
    half = found["half"]
    if hour > 23 or (half == "a" and hour > 12):
        return []
    if half:
        hour = hour % 12 + (12 if half == "p" else 0)
    if part == "night" and (hour < 6 or (hour == 12 and not half)):
        return [24 + hour % 12]
    if half or hour > 12 or part == "morning" or found["hour"].startswith("0"):
        return [hour]
    if part:
        return [hour % 12 + 12]
    return [hour, hour + 12] if hour in _DOUBTFUL_HOURS and found["mark"] != ":" else [hour]


def format_clock(time: timedelta) -> str:
    """Format a time of day as HH:MM."""
    return f"{time.seconds // 3600:02}:{time.seconds // 60 % 60:02}"
