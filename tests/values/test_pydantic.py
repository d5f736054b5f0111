"""Pydantic's models and dataclasses, alone and among other types."""

import dataclasses
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest
from pydantic import AliasChoices, AnyUrl, BaseModel, Field, RootModel, SecretStr

from journal import InvalidInput
from journal.model.codec import Codec, plain

pytestmark = pytest.mark.filterwarnings("error")

MORNING = datetime(2027, 3, 27, 8, tzinfo=ZoneInfo("Europe/Berlin"))
T = TypeVar("T")


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, gt=0)


class Lion(Cat):
    pride: str


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Yes(BaseModel):
    by: str


class No(BaseModel):
    by: str


class Owner(BaseModel, extra="allow"):
    full_name: str = Field(alias="fullName")
    pet: Cat | Dog | None = Field(None, validation_alias=AliasChoices("animal", "beast"))
    tags: set[str] = set()

    @pydantic.computed_field
    @property
    def initial(self) -> str:
        return self.full_name[0]


class Strict(BaseModel, strict=True, frozen=True, extra="forbid"):
    at: pydantic.AwareDatetime
    id: uuid.UUID = uuid.UUID(int=1)
    pair: tuple[Decimal, Path] = (Decimal("1.10"), Path("a"))
    url: AnyUrl = AnyUrl("https://example.com/")


class Page(BaseModel, Generic[T]):
    items: list[T]


class Login(BaseModel):
    password: SecretStr | None = None
    cache: int = Field(0, exclude=True)
    anything: Any = None
    ratio: float | None = None
    _session: str = ""


class Revealed(BaseModel):
    password: SecretStr

    @pydantic.field_serializer("password", when_used="json")
    def reveal(self, password):
        return password.get_secret_value()


class Tidy(BaseModel):
    name: Annotated[str, pydantic.AfterValidator(str.strip)]

    @pydantic.model_validator(mode="before")
    @classmethod
    def from_older(cls, data):
        return {"name": data["title"]} if "title" in data else data


class Doubling(BaseModel):
    n: Annotated[int, pydantic.AfterValidator(lambda n: n * 2)]


@pydantic.dataclasses.dataclass
class Stock:
    count: pydantic.PositiveInt


@pydantic.dataclasses.dataclass
class Upload:
    content: bytes
    copies: pydantic.PositiveInt = 1


@dataclasses.dataclass
class Home:
    pets: list[Cat | Dog]
    photo: bytes = b"\xff"


class Shelter(msgspec.Struct):
    cat: Cat | None


class State(TypedDict):
    pets: Annotated[list[Cat | Dog], sum]


class Picture(BaseModel):
    data: bytes
    caption: bytes = b"text"


class Encoded(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    data: bytes


def given_fields(value):
    return pydantic.TypeAdapter(Any).dump_python(value, exclude_unset=True)


PNG = b"\x89PNG\r\n\x1a\n\0\xff"
EXACT = {
    "binary data": (list[Picture], [Picture(data=PNG), Picture(data=b"a", caption=PNG)]),
    "binary data in the model's own encoding": (Encoded, Encoded(data=PNG)),
    "fields that were set to their defaults": (list[Login], [Login(), Login(ratio=None), Login()]),
    "aliases, extras and a computed field": (Owner, Owner(fullName="A", animal=Dog(), age=3)),
    "strict, with a zone": (Strict, Strict(at=MORNING)),
    "strict, in a union": (Cat | Strict, Strict(at=MORNING)),
    "containers": (dict[str, tuple[Cat | Dog | None, ...]], {"a": (Dog(), None, Cat())}),
    "a discriminator": (list[Annotated[Cat | Dog, Field(discriminator="kind")]], [Dog()]),
    "a union of one shape": (list[Yes | No], [No(by="a"), Yes(by="b")]),
    "a union of every type": (
        list[Cat | Stock | Home | Shelter | str],
        [Shelter(Cat()), Home([]), Stock(1), Cat(), "a"],
    ),
    "a subclass": (Cat, Lion(pride="a")),
    "a generic": (Page[Cat], Page[Cat](items=[Cat()])),
    "a root": (RootModel[list[Cat]], RootModel[list[Cat]]([Cat()])),
    "a secret that its model reveals": (Revealed, Revealed(password="x")),
    "a dataclass with bytes": (Upload, Upload(b"\xff")),
    "in a dataclass": (Home, Home([Dog(), Lion(pride="a")])),
    "in a typed dict": (State, {"pets": [Dog()]}),
    "a URL": (AnyUrl, AnyUrl("https://example.com/")),
}


@pytest.mark.parametrize("case", EXACT)
def test_a_model_returns_exactly(case):
    declared, value = EXACT[case]
    text, first = Codec(declared).encode(value, "it")
    assert first == value
    assert given_fields(first) == given_fields(Codec(declared).decode(text)) == given_fields(value)
    assert repr(first) == repr(Codec(declared).decode(text, whole=True)) == repr(value)


def test_a_model_is_stored_by_field_name_with_its_sets_in_order():
    text, _ = Codec(Owner).encode(Owner(fullName="A", tags=set("dbca")), "it")
    assert plain(text) == {"full_name": "A", "pet": None, "tags": ["a", "b", "c", "d"]}


def test_a_dataclass_that_the_first_release_stored_keeps_its_bytes():
    assert Codec(Upload).decode('{"content":"aGk=","copies":1}') == Upload(b"hi")


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        (
            Owner,
            {"fullName": "A", "beast": {"lives": "3"}},
            Owner(fullName="A", beast=Cat(lives=3)),
        ),
        (Tidy, {"name": " a "}, Tidy(name="a")),
        (Tidy, {"title": "a"}, Tidy(name="a")),
        (Page[Cat], Page(items=[Cat()]), Page[Cat](items=[Cat()])),
        (
            Strict,
            Strict(at=datetime(2027, 1, 1, tzinfo=UTC)),
            Strict(at=datetime(2027, 1, 1, tzinfo=UTC)),
        ),
    ],
)
def test_what_is_given_is_validated_into_the_declared_model(declared, given, expected):
    assert Codec(declared).encode(given, "it")[1] == expected


@pytest.mark.parametrize(
    ("declared", "value", "reason"),
    [
        (Cat, {"lives": 0}, "Cat.lives: Input should be greater than 0"),
        (list[Cat], [Cat.model_construct(lives=0)], "greater than 0"),
        (list[Stock], [{"count": 0}], "greater than 0"),
        (Upload, {"content": "", "copies": 0}, "greater than 0"),
        (Cat | Dog, {"kind": "fox"}, "no member of the union"),
        (Cat, {"legs": 4}, "no field 'legs'"),
        (Owner, {"fullName": "A", "beast": {"legs": 4}}, r"drop \$.beast.legs"),
        (Owner, Owner(fullName="A", beast=Lion(pride="a")), "'pride' is not a declared field"),
        (Page[Yes | No], Page(items=[No(by="a")]), "No comes back as Yes"),
        (Login, Login(password="hunter2"), r"secret would be stored as stars.*\$.password"),
        (Login, Login(cache=1), r"1 would come back as 0 \(at \$.cache"),
        (Login, Login(anything=Cat()), "Cat is not JSON"),
        (Login, Login(ratio=float("nan")), "nan would come back as None"),
        (Doubling, Doubling(n=1), "2 would come back as 4"),
        (Any, Cat(), "Cat is not JSON"),
    ],
)
def test_a_model_that_is_invalid_or_would_lose_data_is_refused(declared, value, reason):
    with pytest.raises(InvalidInput, match=reason) as raised:
        Codec(declared).encode(value, "it")
    assert "hunter2" not in str(raised.value)


def test_private_attributes_are_kept():
    login = Login()
    login._session = "a"
    assert Codec(Login).decode(Codec(Login).encode(login, "it")[0])._session == "a"


class Connection:
    pass


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        ((SecretStr, ...), "'x' is a secret"),
        ((list[Connection], ...), "'x' has no JSON form"),
        ((int, Field(exclude=True)), "'x' is excluded"),
        (("Missing", ...), "Missing"),
    ],
)
def test_a_model_that_can_never_be_stored_is_refused_before_any_value(field, reason):
    model = pydantic.create_model("M", x=field, __config__={"arbitrary_types_allowed": True})
    with pytest.raises(InvalidInput, match=reason):
        Codec(list[model])


@pytest.mark.parametrize(
    ("declared", "body"),
    [
        (Any, {"a": [1, None]}),
        (Owner, Owner(fullName="A", animal=Dog())),
        (Strict, Strict(at=MORNING)),
        (Picture, Picture(data=PNG)),
        (dict[str, list[Home | Cat | Shelter]], {"a": [Home([Dog()]), Cat(), Shelter(Cat())]}),
    ],
)
def test_a_body_of_no_declared_type_is_plain_json_that_its_type_reads(declared, body):
    text, as_json = Codec.by_example(body, 1000).encode(body, "the body")
    assert as_json == msgspec.json.decode(text)
    assert repr(Codec(declared).decode(text)) == repr(body)


@pytest.mark.parametrize(
    ("body", "reason"),
    [([Login(password="a")], "secret"), ([b"a"], "not JSON"), ([Cat()] * 100, "limit is 1,000")],
)
def test_a_body_of_no_declared_type_is_checked_too(body, reason):
    with pytest.raises(InvalidInput, match=reason):
        Codec.by_example(body, 1000).encode(body, "the body")
