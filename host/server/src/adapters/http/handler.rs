//! Lets a plain function be a handler, and gives it just the services that its signature names.
//!
//! ```text
//! fn list(published: Arc<Published>, call: Call<Paging>) -> Result<Reply<Jobs>, Problem>
//! ```

use crate::adapters::http::Call;

/// A source of the service `T`.
pub trait Provide<T> {
    fn provide(&self) -> T;
}

/// A function that takes some services from `S`, and then a [`Call`]. `Needs` is the tuple of those
/// services' types, and is inferred.
pub trait Handler<S, Needs, Query, Body>: Copy + Send + Sync + 'static {
    type Output;

    fn handle(self, services: &S, call: Call<Query, Body>) -> Self::Output;
}

macro_rules! impl_handler {
    ($($Service:ident)*) => {
        impl<S, Function, Query, Body, Output, $($Service),*>
            Handler<S, ($($Service,)*), Query, Body> for Function
        where
            Function: Fn($($Service,)* Call<Query, Body>) -> Output + Copy + Send + Sync + 'static,
            $(S: Provide<$Service>,)*
        {
            type Output = Output;

            fn handle(self, _services: &S, call: Call<Query, Body>) -> Output {
                self($(Provide::<$Service>::provide(_services),)* call)
            }
        }
    };
}

impl_handler!();
impl_handler!(A);
impl_handler!(A B);
impl_handler!(A B C);
impl_handler!(A B C D);
impl_handler!(A B C D E);
impl_handler!(A B C D E F);
