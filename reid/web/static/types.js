// The shapes that the pages read and send. web/views.py makes those that they read, and
// catalogue/events.py takes those that they send.

/**
 * @typedef {object} Photo
 * @property {number} id
 * @property {string} file
 * @property {string | null} group
 * @property {boolean} decided Whether a person put it where it is.
 * @property {number} batch 0 for the first folder.
 * @property {string} [time]
 * @property {string} [day] The survey's local day, where sightings are listed.
 * @property {string} [camera]
 * @property {string} [identity]
 * @property {string} [side]
 * @property {[string, string][]} [details] The user's own columns, each as its name and its text.
 * @property {number} [track]
 * @property {string} [trackTitle]
 * @property {[number, number]} [frames] The part of its track that it stands for, as its file counts.
 */

/**
 * @typedef {object} Group
 * @property {string} id
 * @property {number} number −1 for the photos in no group.
 * @property {string} name
 * @property {number} size
 * @property {number} confirmed
 * @property {number} waiting
 * @property {number} matching How many of its photos the search and the filter let through.
 * @property {string[]} sides Those that any of its photos is known to show.
 * @property {ToldApart[]} toldApart Those pairs that a merge has to reckon with.
 * @property {Photo[]} photos Those that are shown.
 * @property {Photo[]} [members] In a listing, all photos of a group that has tracks.
 * @property {number[]} [found] Those members that the search and the filter let through.
 */

/**
 * A group's photo, and one of another group that a person has told from it.
 * @typedef {object} ToldApart
 * @property {Photo} photo
 * @property {Photo} other
 * @property {boolean} isAnswer Whether that was by the answer "different", and not by an edit.
 */

/**
 * @typedef {object} Track
 * @property {string} title
 * @property {string} name
 * @property {string} clip Empty for a list's track.
 * @property {string} camera Empty if it is not known.
 * @property {number | null} start Of its clip, in seconds on the clock that all clips share.
 * @property {number} zone The seconds to add to that, for the time that the camera's clock showed.
 */

/**
 * The part of a track that lies in one group without a break. Each pair is of its two ends.
 * @typedef {object} Piece
 * @property {number} track
 * @property {string | null} group
 * @property {number} number Its group's.
 * @property {number[]} photos In the order of time.
 * @property {(string | null)[]} proposed The groups in which the model itself had put them.
 * @property {number[] | null} frames
 * @property {number[] | null} seconds From its clip's start.
 * @property {string} time Of its first photo, if that is dated.
 */

/**
 * @typedef {object} Tracking
 * @property {Record<number, Track>} tracks
 * @property {Piece[]} pieces By track, and within a track by time.
 * @property {number[][]} apart Each piece's last photo, with any that a person has told from it.
 */

/**
 * @typedef {object} Query
 * @property {string} search
 * @property {string} order
 * @property {string} filter
 * @property {number} count
 * @property {Map<string, number>} unfolded How many photos to show, by group.
 * @property {string} [opposite] A group. Only those that show other sides than it are wanted.
 */

/**
 * @typedef {object} Candidate
 * @property {Group} group Its first photo is the best match.
 * @property {number} similarity
 * @property {number | null} marks
 * @property {boolean} apart Whether a person has told it from the query.
 * @property {boolean} beside Whether it has another box of the query's picture.
 * @property {Photo | null} query For a duplicate: the individual's own photo that matched.
 */

/**
 * @typedef {object} Comparison
 * @property {Photo | null} photo
 * @property {Group | null} place The photo's group, without its photos.
 * @property {boolean} isUnranked Whether there are others, but the model has not compared them.
 * @property {Candidate[]} candidates
 * @property {number} unconfirmed
 * @property {string} [unavailable]
 */

/**
 * One event in an individual's history.
 * @typedef {object} Entry
 * @property {string} words
 * @property {string} by
 * @property {string} time
 * @property {string} source
 * @property {string} lapsed Why it no longer counts; empty while it does.
 * @property {{id: number, file: string}[]} photos A few of those that it changed.
 */

/**
 * @typedef {object} Individual
 * @property {Group} group
 * @property {Photo[]} dated
 * @property {Photo[]} described Those that have details.
 * @property {boolean} [canBeCompared] Whether another group shows one of its sides. Not offline.
 * @property {string} caution
 * @property {Entry[]} history
 */

/** @typedef {{groups: Group[], more: boolean, tracking: Tracking}} Listing With its groups' tracks. */
/** @typedef {[number, number][][]} Rings For each of two pictures, each mark's x and y in percent. */
/** @typedef {"same" | "different" | "unsure"} Word */
/** @typedef {{sides: number[][], files: string[], answer: Word | null}} Question */
/** @typedef {{id: string, words: string, about: number[]}} Offer An event to undo or redo. */

/**
 * @typedef {object} State
 * @property {number} revision
 * @property {Offer | null} undo
 * @property {Offer | null} redo
 * @property {number} groups
 * @property {number} fewest How many groups may be left once their sides are joined.
 * @property {number} photos
 * @property {number} confirmed
 * @property {number} waiting
 * @property {number} conflicts
 * @property {number} typed How many edits have been taken from clusters.csv so far.
 */

/** @typedef {{photo: number, group: string | null, decided: boolean}} SeenPhoto */
/** @typedef {{group: string, name: string, size: number | null, confirmed?: number}} SeenGroup */

/**
 * @typedef {object} Edit
 * @property {"edit"} kind
 * @property {string} id
 * @property {string | null} group
 * @property {SeenPhoto[]} photos
 * @property {string[]} absorbs
 * @property {string | null} name
 * @property {number[][]} apart
 * @property {SeenGroup[]} groups
 * @property {SeenPhoto[]} [along] Those that move to its group only as proposals.
 */

/**
 * @typedef {object} Verdict
 * @property {"answer"} kind
 * @property {string} id
 * @property {number} a
 * @property {number} b
 * @property {Word} answer
 * @property {Word | null} before
 */

/** @typedef {{kind: "undo", id: string, event: string, redo: boolean}} Undo */
/** @typedef {(Edit | Verdict | Undo) & {by?: string, time?: string}} LogEvent */

/**
 * Where a page reads and sends: the app's server, or the offline page's own log.
 * @typedef {object} Store
 * @property {boolean} isOffline
 * @property {() => Promise<State>} state
 * @property {(event: LogEvent) => Promise<string>} submit Gives its words, or throws the refusal.
 * @property {(look: () => void) => void} watch Calls `look` whenever something may have changed.
 * @property {(photo: number, size: "small" | "large") => string[]} addresses The best first.
 * @property {(a: number, b: number) => Promise<Rings>} rings
 */

/**
 * @typedef {object} CatalogueReads
 * @property {(query: Query) => Promise<Listing>} groups
 * @property {() => Promise<Tracking>} tracking Of all tracks.
 * @property {(id: string, count: number) => Promise<Individual>} individual
 * @property {(id: string) => Promise<Candidate[]>} duplicates
 */

/** @typedef {Store & CatalogueReads} CatalogueStore */
/** @typedef {{questions: Question[], unavailable: string}} Questions */
/** @typedef {Store & {questions: () => Promise<Questions>}} ReviewStore */

export {};
