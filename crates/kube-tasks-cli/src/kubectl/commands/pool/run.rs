//! `run`, with one task in each of some namespaces.

use std::io::IsTerminal;
use std::pin::pin;

use futures::FutureExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube_tasks::spec::Pool;
use kube_tasks_core::format;
use serde_json::json;

use super::flags::PoolFlags;
use super::{targets, watch};
use crate::kubectl::cluster::find::Namespaces;
use crate::kubectl::cluster::following::{self, Followed};
use crate::kubectl::cluster::pools::Members;
use crate::kubectl::cluster::session::Session;
use crate::kubectl::commands::args::Follow;
use crate::kubectl::commands::run::{self, Write};
use crate::kubectl::commands::run_args::RunArgs;
use crate::kubectl::failure::{Exit, Failure, Result, fail};
use crate::kubectl::flags::Format;
use crate::kubectl::output::terminal::{self, Line, Stream, Tone};
use crate::kubectl::snapshot::target_of;

/// The tasks that are to be created.
pub struct Draft<'a> {
    flags: &'a PoolFlags,
    pool: Pool,
    /// One for each task.
    namespaces: Vec<String>,
    tasks: Vec<DynamicObject>,
}

/// Why the tasks are not all in an operator's hands.
enum Halt {
    Interrupted,
    Failed(Failure),
}

impl<'a> Draft<'a> {
    pub async fn new(session: &Session, run_args: &RunArgs, flags: &'a PoolFlags) -> Result<Self> {
        let found = targets::find(session, run_args, Namespaces::of(flags.all_namespaces)).await?;
        let (namespaces, targets): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let mut tasks = run_args.tasks(targets.into_iter())?;
        let pool = flags.pool(&tasks.first().map(ResourceExt::name_any).unwrap_or_default())?;
        for (task, namespace) in tasks.iter_mut().zip(&namespaces) {
            task.metadata.namespace = Some(namespace.clone());
            task.data["spec"]["pool"] = json!(pool);
        }
        Ok(Self { flags, pool, namespaces, tasks })
    }

    pub fn print(&self, session: &Session) -> Result<Exit> {
        terminal::objects(session.flags.output.unwrap_or(Format::Yaml), &self.tasks)?;
        Ok(Exit::Success)
    }

    pub async fn run(&self, session: &Session, follow: &Follow) -> Result<Exit> {
        let check = async |session: &Session, at| self.submit(session, at, Write::DryRun).await;
        targets::in_each(session, &self.namespaces, check).await?;
        self.confirm(session)?;

        let namespaces = (!self.flags.all_namespaces).then(|| self.namespaces.clone());
        let mut members = Members { pool: self.pool.name.clone(), namespaces, all: Vec::new() };
        let (halt, fate) = match self.create(session, &mut members).await {
            Err(halt) => (halt, self.shortfall(&members)),
            Ok(()) => match pick_up(session, &mut members).await {
                Ok(()) if follow.detach => {
                    session.say(format!("To follow it: {}", members.command("watch")));
                    return watch::show_objects(session, &members).map(|()| Exit::Success);
                }
                Ok(()) => return watch::with_output(session, &mut members).await,
                Err(halt) if follow.detach => {
                    (halt, "the tasks stay until they run or are deleted".to_owned())
                }
                Err(halt) => (halt, withdraw_ignored(session, &mut members).await),
            },
        };
        let rest = (!members.all.is_empty()).then(|| format!("; {}", members.handles()));
        let fate = fate + &rest.unwrap_or_default();
        match halt {
            Halt::Failed(failure) => fail(format!("{failure}; {fate}")),
            Halt::Interrupted => {
                Stream::Err.line(Line::new(Tone::Plain, format!(" {fate}")));
                Ok(Exit::Interrupted)
            }
        }
    }

    async fn submit(&self, session: &Session, at: usize, write: Write) -> Result<Followed> {
        let task = run::owned_by_target(self.tasks[at].clone());
        Ok(run::submit(&session.beside(&task), task, write).await?.into())
    }

    /// Lists the targets. With `-A` nobody has seen them yet, so a person is asked.
    fn confirm(&self, session: &Session) -> Result<()> {
        let at_once = self.pool.max_running.unwrap_or(1);
        let (name, count) = (&self.pool.name, format::count(self.tasks.len(), "target"));
        let title = Line::new(Tone::Strong, format!("pool/{name}: {count}, {at_once} at a time"));
        let rows = self.namespaces.iter().zip(&self.tasks).map(|(namespace, task)| {
            let target = target_of(&task.data["spec"]).unwrap_or_default();
            vec![Line::new(Tone::Plain, format!("  {namespace}")), Line::new(Tone::Plain, target)]
        });
        let has_person = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let asks = self.flags.all_namespaces && !self.flags.yes && has_person;
        let stream = if asks { Stream::Err } else { session.prose() };
        stream.lines(&[vec![title], terminal::table(rows.collect())].concat());
        if !asks {
            return Ok(());
        }
        stream.line(Line::new(Tone::Strong, "Create a task for each? [y/N]"));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        match answer.trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => fail("no task was created"),
        }
    }

    /// One after another, and Ctrl-C waits for the answer, so that it is known which exist.
    async fn create(
        &self,
        session: &Session,
        members: &mut Members,
    ) -> std::result::Result<(), Halt> {
        let mut interrupt = pin!(tokio::signal::ctrl_c().fuse());
        for (at, namespace) in self.namespaces.iter().enumerate() {
            if let Some(Ok(())) = interrupt.as_mut().now_or_never() {
                return Err(Halt::Interrupted);
            }
            let created = self.submit(session, at, Write::Real).await.map_err(|failure| {
                Halt::Failed(Failure::new(format!(
                    "cannot create the task in {namespace}: {failure}"
                )))
            })?;
            session.say(format!("{} created", created.task.full_reference()));
            members.all.push(created);
        }
        match interrupt.now_or_never() {
            Some(Ok(())) => Err(Halt::Interrupted),
            _ => Ok(()),
        }
    }

    /// Names them all, since the rest is what the user has to run again.
    fn shortfall(&self, members: &Members) -> String {
        let (made, rest) = self.namespaces.split_at(members.all.len());
        match (made.join(","), rest.join(",")) {
            (made, _) if made.is_empty() => "no other task was created".to_owned(),
            (_, rest) if rest.is_empty() => "all tasks were created, and go on".to_owned(),
            (made, rest) => format!(
                "tasks were created in {made} and go on; to add the rest, run this again with only -n {rest} --pool {}",
                members.pool
            ),
        }
    }
}

async fn pick_up(session: &Session, members: &mut Members) -> std::result::Result<(), Halt> {
    let waiting = following::until(session, members.reach(), &mut members.all, |all, _| {
        !all.iter().any(Followed::awaits_operator)
    });
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Err(Halt::Interrupted),
        result = waiting => result.map_err(Halt::Failed),
    }
}

/// Nobody would be watching these, or expect them, when an operator comes. Says what became of all.
async fn withdraw_ignored(session: &Session, members: &mut Members) -> String {
    let (mut withdrawn, mut fates) = (Vec::new(), Vec::new());
    for member in members.all.iter_mut().filter(|it| it.awaits_operator()) {
        let Followed { task, is_deleted, .. } = member;
        match run::withdraw(&session.beside(&task.object), task).await {
            Ok(Some(_)) => {}
            Ok(None) => {
                *is_deleted = true;
                withdrawn.extend(task.object.namespace());
            }
            Err(why) => {
                fates.push(format!("{} could not be withdrawn: {why}", task.full_reference()))
            }
        }
    }
    members.all.retain(|it| !it.is_deleted);
    if !withdrawn.is_empty() {
        let namespaces = withdrawn.join(",");
        fates.push(format!("the tasks in {namespaces} were withdrawn, and will not run"));
    }
    if !members.all.is_empty() {
        fates.push(format!("the pool goes on with {}", format::count(members.all.len(), "task")));
    }
    fates.join("; ")
}
