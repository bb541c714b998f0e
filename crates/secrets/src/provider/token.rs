//! Parameters kept as a private data object on a PKCS #11 token.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, mpsc};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::{Slot, TokenInfo};
use cryptoki::types::AuthPin;
use datumsync_error::{At, Error, Result, suggest};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Pin, Timeout, is_bare_name};
use crate::memory::confine;
use crate::secret::{MAX_BYTES, Secret};

/// With the format after it, the object's `CKA_APPLICATION`. An object that another tool wrote is read as it is.
const APPLICATION: &str = "datumsync ";
const FORMAT: u32 = 1;

/// Hashes of each token and PIN that it has refused, so that no schedule or watch tries the pair again. The lock also
/// keeps one thread from finalising a module that another is using.
static REFUSED_PINS: Mutex<Vec<blake3::Hash>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table of `module`, `token`, `label` and `pin`")]
pub struct Token {
    /// The vendor's PKCS #11 library.
    pub module: PathBuf,
    /// The token's label.
    pub token: String,
    /// The object's label.
    pub label: String,
    /// `None` for a token with its own keypad.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub pin: Option<Pin>,
}

impl Token {
    /// Writes the parameters so that only a user who is logged in can read them.
    pub fn store(&self, content: &Secret, replace: bool) -> Result<()> {
        let content = Secret::joined(&[content.bytes()]);
        self.in_session(Timeout::default(), true, move |token, session| {
            let older = token.find(session)?;
            if !older.is_empty() && !replace {
                return Err(Error::usage(format!("it already holds {:?}", token.label))
                    .with_cure("choose another label, or pass --replace"));
            }
            let mut template = token.template();
            template.extend([
                Attribute::Private(true),
                Attribute::Application(format!("{APPLICATION}{FORMAT}").into()),
                Attribute::Value(content.bytes().to_vec()),
            ]);
            // The old object goes only once the new one is safely there.
            session.create_object(&template).map_err(failed)?;
            older.into_iter().try_for_each(|object| session.destroy_object(object)).map_err(failed)
        })
    }

    pub(super) fn name(&self) -> String {
        format!("{}/{}", self.token, self.label)
    }

    pub(super) fn read(&self, timeout: Timeout) -> Result<Secret> {
        self.in_session(timeout, false, |token, session| {
            let load = "load the parameters with `datumsync vault load-token --replace`, or correct `label`";
            let unusable = |cause: &str| Error::parameters(format!("{:?} {cause}", token.label)).with_cure(load);
            let object = match token.find(session)?[..] {
                [object] => object,
                [] => return Err(unusable("is not on the token")),
                _ => return Err(unusable("is on the token more than once")),
            };
            let mut content = None;
            for attribute in
                session.get_attributes(object, &[AttributeType::Value, AttributeType::Application]).map_err(failed)?
            {
                match attribute {
                    Attribute::Value(bytes) => content = Some(Secret::read(&Zeroizing::new(bytes)[..], MAX_BYTES)?),
                    Attribute::Application(name) => {
                        let format =
                            String::from_utf8_lossy(&name).strip_prefix(APPLICATION).and_then(|rest| rest.parse().ok());
                        crate::check_format(format.unwrap_or(0), FORMAT, &format!("{:?}", token.label))?;
                    }
                    _ => {}
                }
            }
            content.ok_or_else(|| unusable("cannot be read"))
        })
    }

    fn template(&self) -> Vec<Attribute> {
        vec![Attribute::Class(ObjectClass::DATA), Attribute::Token(true), Attribute::Label(self.label.clone().into())]
    }

    fn find(&self, session: &Session) -> Result<Vec<ObjectHandle>> {
        session.find_objects(&self.template()).map_err(failed)
    }

    /// A driver that hangs cannot be interrupted, so the work has a thread that can be left behind.
    fn in_session<T: Send + 'static>(
        &self,
        timeout: Timeout,
        writes: bool,
        work: impl FnOnce(&Token, &Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (token, (send, outcome)) = (self.clone(), mpsc::channel());
        std::thread::spawn(move || {
            let mut refused_pins = REFUSED_PINS.lock().unwrap_or_else(PoisonError::into_inner);
            let outcome = token.with_module(|module| {
                let (slot, info) = token.locate(module)?;
                let session = if writes { module.open_rw_session(slot) } else { module.open_ro_session(slot) };
                let session = session.map_err(failed)?;
                confine(|| token.log_in(&session, &info, &mut refused_pins).and_then(|()| work(&token, &session)))
            });
            send.send(outcome).is_ok()
        });
        let silent =
            Error::parameters(format!("it {}", timeout.exceeded())).with_cure("plug it in again, or raise `timeout`");
        outcome.recv_timeout(timeout.0).unwrap_or(Err(silent)).at(format_args!("the token {:?}", self.token))
    }

    /// The module is started afresh each time, so that it notices a token that was pulled.
    fn with_module<T>(&self, work: impl FnOnce(&Pkcs11) -> Result<T>) -> Result<T> {
        // The loader does not look for a bare name in the current folder.
        let is_here = is_bare_name(&self.module) && self.module.is_file();
        let path = if is_here { PathBuf::from(".").join(&self.module) } else { self.module.clone() };
        let module = Pkcs11::new(path).map_err(|error| {
            Error::parameters(format!("its module {} cannot be loaded: {error}", self.module.display()))
                .with_cure("give the path of the vendor's PKCS #11 library")
        })?;
        match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            // The host program uses the module too, and will finalise it.
            Err(TokenError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => work(&module),
            Err(error) => Err(failed(error)),
            Ok(()) => {
                let outcome = work(&module);
                let _ = module.finalize();
                outcome
            }
        }
    }

    fn locate(&self, module: &Pkcs11) -> Result<(Slot, TokenInfo)> {
        let slots = module.get_slots_with_token().map_err(failed)?;
        let present = slots.into_iter().filter_map(|slot| Some((slot, module.get_token_info(slot).ok()?)));
        let (mut named, others): (Vec<_>, Vec<_>) =
            present.filter(|(_, info)| info.token_initialized()).partition(|(_, info)| info.label() == self.token);
        let others: Vec<&str> = others.iter().map(|(_, info)| info.label()).collect();
        match (named.pop(), named.is_empty()) {
            (Some(found), true) => Ok(found),
            // The PIN of one would count as a wrong try on the other.
            (Some(_), false) => Err(Error::parameters("several tokens have this label").with_cure("plug in only one")),
            (None, _) if others.is_empty() => Err(Error::parameters("it is not plugged in").with_cure("plug it in")),
            (None, _) => Err(Error::parameters("it is not plugged in")
                .with_cure(format!("plug it in, or correct `token`: {}", suggest(&self.token, &others)))),
        }
    }

    fn log_in(&self, session: &Session, info: &TokenInfo, refused_pins: &mut Vec<blake3::Hash>) -> Result<()> {
        let refuse = |cause: &str, cure: &str| Err(Error::wrong_pin(cause).with_cure(cure));
        let pin = self.pin.as_ref().map(Pin::reveal).transpose()?.filter(|pin| !pin.is_empty());
        if pin.is_none() && !info.protected_authentication_path() {
            let missing = Error::parameters("it needs a PIN").with_cure(r#"set pin = "${env:PIN}""#);
            return if info.login_required() { Err(missing) } else { Ok(()) };
        }
        if info.user_pin_locked() {
            return refuse("its PIN is locked", "have the token's security officer unlock it");
        }
        if info.user_pin_final_try() {
            return refuse(
                "one more wrong PIN would lock it, so none is tried",
                "log in once with the vendor's own program, which resets the count",
            );
        }
        let pair = [info.serial_number(), &self.token, pin.as_ref().map_or("", |pin| pin)].join("\0");
        let pair = blake3::hash(Zeroizing::new(pair).as_bytes());
        if pin.is_some() && refused_pins.contains(&pair) {
            return refuse("it has refused this PIN before, so it is not tried again", "correct the PIN");
        }
        match session.login(UserType::User, pin.map(|pin| AuthPin::from(pin.as_str())).as_ref()) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => Ok(()),
            Err(TokenError::Pkcs11(RvError::PinIncorrect | RvError::PinInvalid | RvError::PinLenRange, _)) => {
                refused_pins.push(pair);
                refuse("the PIN is wrong", "correct it before the next run: a few wrong tries lock a token")
            }
            Err(error) => Err(failed(error)),
        }
    }
}

fn failed(error: TokenError) -> Error {
    let cause = match error {
        // The library's own text for a code is a paragraph of the standard.
        TokenError::Pkcs11(code, function) => format!("its module answered {code:?} to C_{function:?}"),
        other => other.to_string(),
    };
    Error::parameters(cause).with_cure("check that it is plugged in, has room, and that its driver is set up")
}
